"use strict";
const cells = JSON.parse(document.getElementById("cells").textContent);
const ruleSwitch = document.getElementById("rule");
const dialog = document.querySelector("dialog");

// Strings become text nodes, so nothing from a stored run is ever parsed as HTML.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function sortBy(heading) {
  const table = heading.closest("table");
  const byName = heading.classList.contains("name");
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : byName;
  table.querySelectorAll("th").forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  table.classList.add("sorted");

  const direction = ascending ? 1 : -1;
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    if (byName) return direction * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    const [x, y] = [a.dataset.value, b.dataset.value];
    // Cells with no figure stay at the bottom either way.
    return x === undefined || y === undefined ? (x === undefined) - (y === undefined) : direction * (x - y);
  });
  table.tBodies[0].append(...rows);
}

function openCell(cell) {
  const rule = ruleSwitch.value;
  const line = (tag, texts) => element("tr", ...texts.map((text) => element(tag, String(text))));
  const searched = (texts) => (cell.runs.some((run) => run.trial) ? texts : []);
  const lines = cell.runs.map((run) => {
    const [accuracy, step] = run.chosen[rule] ?? [null, "–"];
    const result = run.failure ? "failed" : accuracy?.toFixed(2) ?? "–";
    return line("td", [run.seed, ...searched([run.trial ?? "0: the defaults"]), run.sources, result, step, run.device, run.id]);
  });
  const header = line("th", ["Seed", ...searched(["Trial"]), "Sources", `Accuracy (${rule})`, "Step", "Device", "Run"]);
  const seeds = element("div", element("table", element("thead", header), element("tbody", ...lines)));
  seeds.className = "scroll";
  document.getElementById("cell-title").textContent = cell.title;
  document.getElementById("cell-body").replaceChildren(
    seeds,
    ...cell.runs.filter((run) => run.failure).map((run) => element("p", `Seed ${run.seed} ${run.failure}`)),
    element("dl", ...cell.facts.flatMap(([name, value]) => [element("dt", name), element("dd", value)])),
    element("h3", "Commands that repeat these runs"),
    ...cell.runs.map((run) => element("pre", run.command)),
  );
  dialog.showModal();
}

ruleSwitch.addEventListener("change", () => {
  for (const part of document.querySelectorAll("[data-rule]")) part.hidden = part.dataset.rule !== ruleSwitch.value;
});
document.querySelector("main").addEventListener("click", (event) => {
  const heading = event.target.closest("th");
  const cell = event.target.closest("td")?.querySelector("[data-cell]");
  if (heading) sortBy(heading);
  else if (cell) openCell(cells[cell.dataset.cell]);
});
window.addEventListener("beforeprint", () => {
  for (const folded of document.querySelectorAll("details")) folded.open = true;
});
