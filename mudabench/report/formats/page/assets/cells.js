function smallTable(label, header, lines) {
  const head = element("tr", {}, ...header.map((text) => element("th", { scope: "col" }, text)));
  const table = element("table", {}, element("thead", {}, head), element("tbody", {}, ...lines));
  return element("div", { className: "scroll", tabIndex: 0, role: "group", ariaLabel: label }, table);
}

const line = (contents, className = "") => element("tr", { className }, ...contents.map((each) => element("td", {}, each)));

function copyButton(label, text) {
  const button = element("button", { type: "button", onclick: () => copy(text, button) }, label);
  return button;
}

// How an Avg comes about: a line for each seed that finished every task.
function averageTable(cells, rule) {
  const counted = cells.map((cell) => cell.runs.filter((run) => run.countsUnder.includes(rule)));
  const lines = counted[0].flatMap(({ seed }) => {
    const accuracies = counted.map((runs) => runs.find((run) => run.seed === seed)?.points[rule][0]);
    if (accuracies.includes(undefined)) return [];
    const mean = accuracies.reduce((sum, each) => sum + each) / accuracies.length;
    return line([seed, ...[...accuracies, mean].map((each) => each.toFixed(2))]);
  });
  return smallTable("Each seed's average", ["Seed", ...cells.map((cell) => cell.task), "Avg"], lines);
}

function runsOf(cell, rule) {
  const isChosen = (run) => Boolean(cell.choice) && run.countsUnder.includes(rule);
  const ifSearched = (text) => (cell.runs.some((run) => run.trial) ? [text] : []);
  const ifChosen = (text) => (cell.runs.some(isChosen) ? [text] : []);
  const lines = [...cell.runs].sort((a, b) => isChosen(b) - isChosen(a)).map((run) => {
    const [accuracy, step] = run.points[rule] ?? [null, "–"];
    const result = run.failure ? "failed" : accuracy?.toFixed(2) ?? "–";
    const contents = [run.seed, run.sources, ...ifChosen(isChosen(run) ? "✓ chosen" : "no"), result, step];
    contents.push(copyButton("Copy", run.command), ...ifSearched(run.trial ?? "0: the defaults"), run.device, run.id);
    return line(contents, isChosen(run) ? "chosen" : "");
  });
  const header = ["Seed", "Sources", ...ifChosen(`Best ${cell.choice}`), cell.metric, "Step", "Command", ...ifSearched("Trial"), "Device", "Run"];
  return [
    element("h3", {}, `Runs on ${cell.task}`),
    smallTable(`Runs on ${cell.task}`, header, lines),
    ...cell.runs.filter((run) => run.failure).map((run) => element("p", { className: "notice" }, `Seed ${run.seed} ${run.failure}`)),
  ];
}

// Each group has one row's cells in one table. A figure that is a mean over draws has a group for each.
function openCells(groups, rule) {
  const [first] = groups[0].cells;
  const several = groups[0].cells.length > 1 || groups.length > 1;
  const commands = groups.flatMap(({ cells }) => cells.flatMap((cell) => cell.runs.map((run) => run.command))).join("\n");
  const facts = first.facts.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
  const badge = element("span", { className: "badge" }, `rule: ${rule}`);
  byId("cell-title").replaceChildren(`${first.row}, ${several ? "Avg" : first.task} `, badge);
  byId("cell-body").replaceChildren(
    ...groups.flatMap(({ section, cells }) => [
      element("p", { className: "where" }, element("a", { href: `#${section.id}` }, section.dataset.where)),
      ...(cells.length > 1 ? [averageTable(cells, rule)] : []),
      ...cells.flatMap((cell) => runsOf(cell, rule)),
    ]),
    element("h3", {}, "Commands that repeat these runs"),
    element("pre", { tabIndex: 0 }, commands),
    element("h3", {}, several ? `Settings on ${first.task}` : "Settings"),
    element("dl", { className: "entries" }, ...facts),
  );
  byId("copy-commands").onclick = () => copy(commands, byId("copy-commands"));
  document.querySelector("dialog").showModal();
  document.querySelector("dialog").scrollTop = 0;
}
