const sections = [...document.querySelectorAll("section")];
const [tools, ruleSwitch, find] = ["tools", "rule", "find"].map(byId);
const openingRule = ruleSwitch.dataset.opening;
const pageTitle = document.title;
let packed; // the other rules, the runs and the exports, once they are unpacked
let shown; // the state, section and view on the screen

async function unpack() {
  const bytes = Uint8Array.from(atob(byId("packed").dataset.uri.split(",")[1]), (character) => character.charCodeAt(0));
  packed = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
const unpacked = unpack();
const packedFor = (view) => packed.views[`${view.parentElement.id} ${view.dataset.title}`];

// What is swapped in was escaped when the page was written, as the rest was.
function followRule(view, rule) {
  if (!view.dataset.rule || view.dataset.rule === rule || !packed) return;
  const { pages } = packedFor(view);
  pages[view.dataset.rule] ??= view.innerHTML;
  view.innerHTML = pages[rule];
  view.dataset.rule = rule;
}

function show() {
  const state = readAddress();
  const sought = byId(state.at);
  const section = sought?.closest("section") ?? sections[0];
  const views = [...section.querySelectorAll(".view")];
  const view = views.find((each) => each.dataset.title === state.view) ?? views[0];
  const rule = [...ruleSwitch.options].some((option) => option.value === state.rule) ? state.rule : openingRule;
  const moved = state.at !== shown?.state.at;
  const lost = state.at && !sought;
  shown = { state, section, view, rule };

  for (const each of [...sections, ...views]) each.classList.toggle("current", each === section || each === view);
  for (const tab of section.querySelectorAll(".tabs button")) markCurrent(tab, tab.dataset.view === view.dataset.title);
  for (const link of document.querySelectorAll(".datasets a")) {
    markCurrent(link, link.dataset.dataset ? link.dataset.dataset === section.dataset.dataset : link.hash === `#${section.id}`);
  }
  document.title = `${section.querySelector("h2").textContent} · ${pageTitle}`;
  tools.hidden = !view;
  if (view) showView(view, rule, state);
  document.querySelectorAll("header [aria-current], section.current nav [aria-current]").forEach(centreInRow);
  if (lost) byId("status").textContent = "This page has no table at that address.";
  if (moved) goTo(sought?.matches(".entries > div") ? sought : null);
}

function showView(view, rule, state) {
  followRule(view, rule);
  if (!view.parentElement.contains(tools)) view.parentElement.querySelector(".view").before(tools);
  const table = view.querySelector("table");
  ruleSwitch.value = rule;
  if (find.value !== state.find) find.value = state.find;
  find.parentElement.hidden = byId("export").hidden = !table;
  byId("unsort").hidden = !(table && sortRows(table, state));
  byId("status").textContent = table ? filterRows(table, state.find) : "";
  if (table) pinHeadings(table);
}

function goTo(entry) {
  document.querySelector(".sought")?.classList.remove("sought");
  document.querySelector("dialog").close();
  if (!entry) return scrollTo(0, 0);
  entry.classList.add("sought");
  entry.scrollIntoView();
}

// Only a move to another table or view is a step that Back undoes.
function change(changes) {
  const address = addressOf({ ...shown.state, at: shown.state.at || shown.section.id, ...changes });
  if ("at" in changes || "view" in changes) history.pushState(null, "", address);
  else history.replaceState(null, "", address);
  show();
}

// The rule and the filter go along to another table, and so does the view if that table has it.
function follow(link) {
  const at = link.hash.slice(1);
  const hasView = [...byId(at).querySelectorAll(".view")].some((view) => view.dataset.title === shown.state.view);
  change({ at, view: hasView ? shown.state.view : "", sort: "", order: "" });
  // A link that has just been hidden cannot keep the focus.
  if (link.offsetParent) return;
  const arrival = document.querySelector(".sought") ?? shown.section.querySelector("h2");
  arrival.tabIndex = -1;
  arrival.focus({ preventScroll: true });
}

async function exported() {
  await unpacked;
  const { view } = shown;
  return exportText(view.querySelector("table"), packedFor(view).exports[view.dataset.rule ?? "any"][byId("format").value]);
}

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[href^='#']");
  const tab = event.target.closest(".tabs button");
  const heading = event.target.closest(".columns th");
  const cell = event.target.closest("td, th")?.querySelector("[data-cell]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    follow(link);
  } else if (tab) change({ view: tab.dataset.view, sort: "", order: "" });
  else if (heading) change(nextSort(heading));
  else if (cell) {
    await unpacked;
    openCells(cell.dataset.cell.split(" ").map((number) => packed.cells[number]), cell.dataset.under ?? shown.rule);
  }
});
ruleSwitch.addEventListener("change", () => change({ rule: ruleSwitch.value }));
find.addEventListener("input", () => change({ find: find.value }));
byId("unsort").addEventListener("click", () => {
  shown.view.querySelector("[aria-sort] button").focus();
  change({ sort: "", order: "" });
});
byId("copy").addEventListener("click", async () => copy(await exported(), byId("copy")));
byId("save").addEventListener("click", async () => {
  const name = [shown.section.id, shown.view.dataset.title, shown.view.dataset.rule ?? ""].join(" ").toLowerCase();
  save(await exported(), `${name.match(/[a-z0-9]+/g).join("-")}.${byId("format").value}`);
});
addEventListener("popstate", show);
addEventListener("resize", () => shown.view?.querySelectorAll("table").forEach(pinHeadings));
show();
unpacked.then(show);
