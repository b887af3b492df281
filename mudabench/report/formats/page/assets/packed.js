// What `page/packing.py` stored beside each view and section, by that element.
const packed = new Map();

async function unpack(holder) {
  const bytes = Uint8Array.from(atob(holder.dataset.packed.split(",")[1]), (character) => character.charCodeAt(0));
  const [frames, structure, run] = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const figures = run.split(" ").values();
  function restored(part) {
    if (typeof part === "number") return frames[part].replace(/\d+\.\d+/g, () => figures.next().value);
    if (Array.isArray(part)) return part.map(restored);
    return Object.fromEntries(part.pairs.map(([key, value]) => [key, restored(value)]));
  }
  packed.set(holder.parentElement, restored(structure));
}

const unpacked = Promise.all([...document.querySelectorAll("[data-packed]")].map(unpack));
const packedView = (view) => packed.get(view)?.[view.dataset.rule ?? "any"];
