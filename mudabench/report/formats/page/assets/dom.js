const byId = (id) => document.getElementById(id);

// Strings become text nodes, so nothing from a stored run is ever parsed as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function markCurrent(link, current) {
  if (current) link.setAttribute("aria-current", "true");
  else link.removeAttribute("aria-current");
}

// On a phone a row of links scrolls sideways, under its label if it has one.
function centreInRow(link) {
  const nav = link.closest("nav");
  const [own, row] = [link, nav].map((each) => each.getBoundingClientRect());
  const label = nav.querySelector(":scope > span")?.offsetWidth ?? 0;
  nav.scrollLeft += own.left + own.width / 2 - (row.left + label + row.right) / 2;
}

// Says on the button how it went.
async function copy(text, button) {
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
  } catch {
    // A page that is served over plain HTTP has no clipboard object, but may copy a selection.
    const field = element("textarea", { value: text });
    button.after(field);
    field.select();
    button.textContent = document.execCommand("copy") ? "Copied" : "Not allowed";
    field.remove();
    button.focus();
  }
  setTimeout(() => (button.textContent = label), 1500);
}

function save(text, name) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/plain;charset=utf-8" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
