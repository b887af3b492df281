// Takes a class for each sample of the sheet, keeps the labels in the browser, and saves them as CSV.
"use strict";

const byId = (id) => document.getElementById(id);
const sheet = JSON.parse(byId("sheet").textContent);
const figures = [...byId("samples").children];
const labeller = byId("labeller");
const typed = byId("typed");

const DIGITS = [..."1234567890"];
const MOST_CHOICES = 70;
const keys = classKeys(sheet.classes.map((each) => each.name.toLowerCase()));

let canStore = true;
let labels = storedLabels();  // for each sample, a class as {name, cell}, or null
let current = Math.max(labels.indexOf(null), 0);

// Return a key for each class, or none if they are too many. A class such as "7" or "b" is its own key.
function classKeys(names) {
  if (names.every((name) => /^[a-z0-9]$/.test(name)) && new Set(names).size === names.length) return names;
  return names.length <= DIGITS.length ? DIGITS.slice(0, names.length) : [];
}

function storedLabels() {
  let stored = null;
  try {
    stored = JSON.parse(localStorage.getItem(sheet.key));
  } catch {
    canStore = false;
  }
  return figures.map((_, place) => stored?.[place] ?? null);
}

function setLabel(label) {
  labels[current] = label;
  byId("saved").textContent = "";
  try {
    localStorage.setItem(sheet.key, JSON.stringify(labels));
  } catch {
    canStore = false;
  }
}

function choose(label) {
  setLabel(label);
  const wasLast = current === figures.length - 1;
  goTo(current + 1);
  if (wasLast) byId("save").focus();
}

function clearLabel() {
  setLabel(null);
  goTo(current);
}

function goTo(place) {
  current = Math.min(Math.max(place, 0), figures.length - 1);
  typed.value = "";
  draw();
  focusLabeller();
}

function focusLabeller() {
  (keys.length ? labeller : typed).focus({ preventScroll: true });
}

// Return the classes that hold the typed text: an equal one first, and then those that start with it.
function matchingClasses() {
  const plain = (name) => name.toLowerCase().replace(/[\s_-]+/g, " ").trim();
  const text = plain(typed.value);
  const rank = ({ name }) => [name === typed.value, plain(name) === text, plain(name).startsWith(text), true].indexOf(true);
  const added = new Map(labels.filter(Boolean).map((label) => [label.cell, label]));
  for (const each of sheet.classes) added.delete(each.cell);
  const matches = [...sheet.classes, ...added.values()].filter((each) => plain(each.name).includes(text));
  return matches.sort((first, second) => rank(first) - rank(second));
}

function newClass(name) {
  return { name, cell: /^[=+@-]/.test(name) ? `'${name}` : name };  // A spreadsheet must not run it as a formula.
}

function button(text, onClick) {
  const element = document.createElement("button");
  element.type = "button";
  element.textContent = text;
  element.addEventListener("click", onClick);
  return element;
}

function classButton(label) {
  const element = button(label.name, () => choose(label));
  element.setAttribute("aria-pressed", labels[current]?.cell === label.cell);
  const key = keys[sheet.classes.indexOf(label)];
  if (key && !typed.value) {
    const hint = document.createElement("kbd");
    hint.textContent = key;
    element.replaceChildren(hint, key === label.name.toLowerCase() ? "" : ` ${label.name}`);
  }
  return element;
}

function drawClasses() {
  const matches = matchingClasses();
  const shown = keys.length ? matches : matches.slice(0, MOST_CHOICES);
  const choices = shown.map(classButton);
  if (shown.length < matches.length) choices.push(`and ${matches.length - shown.length} more`);
  const name = typed.value.trim();
  if (name && !matches.some((each) => each.name.toLowerCase() === name.toLowerCase())) {
    choices.push(button(`New class: ${name}`, () => choose(newClass(name))));
  }
  byId("classes").replaceChildren(...choices);
}

function draw() {
  figures.forEach((figure, place) => {
    figure.hidden = place !== current;
    const tile = byId("overview").children[place];
    tile.classList.toggle("labelled", labels[place] !== null);
    tile.setAttribute("aria-current", place === current);
    tile.title = labels[place]?.name ?? "No label";
  });
  drawClasses();
  const count = labels.filter(Boolean).length;
  const sentences = [`${count} of ${figures.length} are labelled.`];
  if (labels[current]) sentences.push(`You labelled this one “${labels[current].name}”.`);
  if (!canStore) sentences.push("This browser does not keep them, so save before you leave.");
  byId("progress").textContent = sentences.join(" ");
  byId("save").disabled = count === 0;
}

function save() {
  const column = sheet.header.indexOf("label");
  const filled = sheet.lines.map((cells, place) => cells.map((cell, at) => (at === column ? labels[place]?.cell ?? "" : cell)));
  const quoted = (cell) => (/[",\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const text = [sheet.header, ...filled].map((cells) => `${cells.map(quoted).join(",")}\n`).join("");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = sheet.file;
  link.click();
  const hasNewClass = labels.some((label) => label && !sheet.classes.some((each) => each.cell === label.cell));
  const reminder = hasNewClass ? " Name each new class in your command, with --new-class NAME." : "";
  byId("saved").textContent = `Sent ${sheet.file} to your downloads.${reminder}`;
}

// Keys count while the labeller has the focus, and while it is in view and nothing else has it.
function isListening() {
  if (labeller.contains(document.activeElement)) return isInView(labeller);
  return document.activeElement === document.body && isInView(figures[current]);
}

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// Return what a key does, or nothing if it is left to the browser.
function actionOf(event) {
  const isInField = event.target === typed;
  if (isInField && typed.value.trim()) {
    if (event.key === "Escape") return () => goTo(current);
    if (event.key !== "Enter") return null;
    // A slip of the finger must not become a class, so a new one takes a second Enter.
    const [best] = matchingClasses();
    return best ? () => choose(best) : () => byId("classes").lastChild.focus();
  }
  if (event.key === "ArrowLeft") return () => goTo(current - 1);
  if (event.key === "ArrowRight") return () => goTo(current + 1);
  if (event.key === "Delete") return clearLabel;
  if (isInField) return null;
  if (event.key === "Backspace") return clearLabel;
  const label = sheet.classes[keys.indexOf(event.key.toLowerCase())];
  return label && (() => choose(label));
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !isListening()) return;
  const action = actionOf(event);
  if (action) {
    event.preventDefault();
    if (!event.repeat) action();  // A key that is held down must not label many samples.
  } else if (!keys.length && /^\S$/u.test(event.key)) {
    focusLabeller();
  }
});

// Another tab may show the same sheet.
addEventListener("storage", () => {
  labels = storedLabels();
  draw();
});

byId("keys").textContent = keys.length
  ? "Press a class's key, or click it. The next sample then appears."
  : "Type a part of the class's name. Enter takes the first match, and the next sample then appears.";
byId("typing").firstChild.textContent = keys.length ? "Another class" : "Class";
if (!keys.length) byId("classes").before(byId("typing"));  // The field must not move as the choices narrow.
byId("overview").append(...figures.map((_, place) => button(place + 1, () => goTo(place))));
for (const tile of byId("overview").children) tile.tabIndex = -1;  // The arrow keys do the same.
typed.addEventListener("input", drawClasses);
byId("back").addEventListener("click", () => goTo(current - 1));
byId("skip").addEventListener("click", () => goTo(current + 1));
byId("clear").addEventListener("click", clearLabel);
byId("save").addEventListener("click", save);
document.querySelector("a[href='#label']").addEventListener("click", (event) => {
  event.preventDefault();
  byId("label").scrollIntoView();
  focusLabeller();
});
byId("controls").hidden = false;
draw();
