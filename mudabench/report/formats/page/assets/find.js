const plain = (text) => text.toLowerCase().replace(/[\s_-]+/g, "");
const aliases = new Map(Object.entries(JSON.parse(byId("find").dataset.aliases)));
const wholeNames = new Set([...document.querySelectorAll("#methods dt")].flatMap((term) => [...term.childNodes].map((part) => plain(part.textContent))));

// A row is known by its label, such as "DAN (weight=2)", and perhaps its full name, "source-combine/dan:weight=2".
// A method's whole name finds that method alone, so "dan" does not find CDAN. Any other text may be part of a name.
// Returns null if nothing is sought.
function finder(find) {
  const sought = find.split(",").map(plain).filter(Boolean).map((text) => plain(aliases.get(text) ?? text));
  if (!sought.length) return null;
  return (label, name = "", more = "") => {
    const methods = [label.split(" (")[0], name.slice(name.indexOf("/") + 1).split(/[:@]/)[0]].map(plain);
    return sought.some((text) => (wholeNames.has(text) ? methods.includes(text) : [label, name, more].some((each) => plain(each).includes(text))));
  };
}
