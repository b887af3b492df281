const headingsOf = (table) => [...table.querySelectorAll(".columns th")];

// Names, ranks and p-values start from the least, and other figures from the largest.
const firstOrder = (heading) =>
  heading.matches(".name, .method") || /^(Mean rank|Rank,|p \()/.test(heading.dataset.heading) ? "ascending" : "descending";

// A third press of a heading gives back the original order.
function nextSort(heading) {
  const now = heading.getAttribute("aria-sort");
  if (now && now !== firstOrder(heading)) return { sort: "", order: "" };
  const order = now ? (now === "ascending" ? "descending" : "ascending") : firstOrder(heading);
  return { sort: heading.dataset.heading, order };
}

// Returns whether the table has that column.
function sortRows(table, { sort, order }) {
  const heading = headingsOf(table).find((each) => each.dataset.heading === sort);
  const direction = order === "ascending" ? 1 : -1;
  for (const each of headingsOf(table)) each.removeAttribute("aria-sort");
  heading?.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  table.classList.toggle("sorted", Boolean(heading));

  function byColumn(first, second) {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    if (heading.matches(".name, .method")) {
      return direction * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    }
    const [x, y] = [a.dataset.value, b.dataset.value];
    // Cells with no figure stay at the bottom either way.
    return x === undefined || y === undefined ? (x === undefined) - (y === undefined) : direction * (x - y);
  }
  const body = table.tBodies[0];
  const rows = [...body.rows].sort((a, b) => (heading && byColumn(a, b)) || a.dataset.row - b.dataset.row);
  if (rows.some((row, place) => row !== body.rows[place])) body.append(...rows);
  return Boolean(heading);
}

// Keeps the rows that hold any of the texts between commas. Returns words on how many those are.
function filterRows(table, find) {
  const sought = find.toLowerCase().split(",").map((text) => text.trim()).filter(Boolean);
  const rows = [...table.tBodies[0].rows];
  for (const row of rows) {
    const label = row.querySelector(".method");
    const names = [label.textContent, label.dataset.also, row.dataset.name].join("\n").toLowerCase();
    row.hidden = sought.length > 0 && !sought.some((text) => names.includes(text));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  return !sought.length ? "" : shown ? `${shown} of ${rows.length} rows` : `No row has “${find}”`;
}

// Headings can stay at the top of the window only while no box around them scrolls.
function pinHeadings(table) {
  table.parentElement.classList.toggle("fits", table.offsetWidth <= table.parentElement.clientWidth);
}

// The rows that are shown, in the order shown.
function exportText(table, [head, lines, foot]) {
  const shown = [...table.tBodies[0].rows].filter((row) => !row.hidden).map((row) => lines[row.dataset.row]);
  return `${[head, ...shown, foot].filter(Boolean).join("\n")}\n`;
}
