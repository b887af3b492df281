const headingsOf = (table) => [...table.querySelectorAll(".columns th")];

// A heading's entry in Terms. A task has one under each data set.
function meaningOf(heading, dataset) {
  const lists = [...byId("terms").querySelectorAll("dl")].filter((list) => !dataset || (list.dataset.dataset ?? dataset) === dataset);
  return lists.flatMap((list) => [...list.querySelectorAll("dt")]).find((term) => term.textContent === heading)?.nextElementSibling.textContent;
}

// The file holds a table's text alone. This adds what only works with scripts.
function prepareTable(table) {
  const { dataset } = table.closest("section:not(#overall)")?.dataset ?? {};
  for (const heading of headingsOf(table)) {
    const text = heading.textContent.trim();
    heading.dataset.heading ??= text;
    heading.title = meaningOf(heading.dataset.heading, dataset) ?? meaningOf(text, dataset) ?? meaningOf(text.split(/,| \(/)[0], dataset) ?? "";
    heading.append(element("button", {}, ...heading.childNodes));
  }
  for (const [place, row] of [...table.tBodies[0].rows].entries()) {
    row.dataset.row = place;
    row.querySelector(".method").dataset.also = [...row.querySelectorAll(".name")].map((cell) => cell.textContent).join(" · ");
    for (const holder of row.querySelectorAll("td:not(.name), td > span")) {
      const text = holder.firstChild;
      const at = text?.nodeType === Node.TEXT_NODE ? text.data.indexOf("± ") : -1;
      if (at > 0) holder.insertBefore(element("span", { className: "sd" }, text.splitText(at)), text.nextSibling);
    }
  }
}

const cellsBehind = new WeakMap(); // by button

function attachFigures(table, rows) {
  for (const row of table.tBodies[0].rows) {
    const [name, opens, values, gains] = JSON.parse(rows[row.dataset.row]);
    row.dataset.name = name;
    for (const cell of row.cells) {
      if (values[cell.cellIndex] !== null) cell.dataset.value = values[cell.cellIndex];
      if (opens[cell.cellIndex]) {
        const button = element("button", { className: "opens" }, ...cell.childNodes);
        cellsBehind.set(cell.appendChild(button), { groups: opens[cell.cellIndex], isGain: gains.includes(cell.cellIndex) });
      }
    }
  }
}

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

// Returns words on how many rows are left.
function filterRows(table, find) {
  const rows = [...table.tBodies[0].rows];
  const quoted = table.closest("[data-kind=published]") ? "quoted" : "";
  const known = rows.map((row) => {
    const label = row.querySelector(".method");
    const more = [label.dataset.also, label.querySelector("small")?.textContent ?? quoted].join(" · ");
    return [label.firstChild?.textContent.trim() ?? "", row.dataset.name, more];
  });
  const matches = finder(find, known);
  for (const [place, row] of rows.entries()) row.hidden = Boolean(matches) && !matches(known[place]);
  const shown = rows.filter((row) => !row.hidden).length;
  return !matches ? "" : shown ? `${shown} of ${rows.length} rows` : `No row has “${find}”`;
}

// Sets a table closer until all its columns are seen. Fonts differ, so it is measured and not foreseen.
// A table that fits needs no box that scrolls, so CSS can keep its headings at the top of the window.
function fit(table) {
  const box = table.parentElement;
  const fitsAs = (looks) => {
    box.className = `scroll ${looks}`;
    return table.offsetWidth <= box.clientWidth;
  };
  if (["", "tight", "tight tighter"].some(fitsAs)) box.classList.add("fits");
  else box.className = "scroll tight";
}

// A browser scrolls to what has the focus, but may leave it under the headings or the names that stay in place.
function uncover(focused) {
  const cell = focused.closest("article :is(tbody, .leaders) :is(td, th), article .columns th");
  if (!cell) return;
  const [table, own] = [cell.closest("table"), cell.getBoundingClientRect()];
  const headings = table.querySelector(".columns .method").getBoundingClientRect();
  if (!cell.closest(".columns") && own.top < headings.bottom) scrollBy(0, own.top - headings.bottom);
  if (!cell.matches(".method, .name") && own.left < headings.right) table.parentElement.scrollBy(own.left - headings.right, 0);
  followScrolling(); // the scroll event would move the headings only in the next frame
}

const MOST_IN_A_FLOAT = 28; // LaTeX cannot break one across pages

// The rows that are shown, in the order shown.
function exportText(table, parts, format) {
  const shown = [...table.tBodies[0].rows].filter((row) => !row.hidden).map((row) => row.dataset.row);
  const count = format === "tex" ? Math.ceil(shown.length / MOST_IN_A_FLOAT) || 1 : 1;
  const size = Math.ceil(shown.length / count);
  const batches = Array.from({ length: count }, (_, number) => shown.slice(number * size, (number + 1) * size));
  const lines = parts.flatMap(([head, rows, foot]) => (rows.length ? batches : [[]]).flatMap((batch) => [head, ...batch.map((row) => rows[row]), foot]));
  return `${lines.filter(Boolean).join("\n")}\n`;
}
