// Thumbnails, and lists that grow as they are scrolled.

import { choosing, current, link } from "./address.js";
import { pictureUrl } from "./api.js";
import { element } from "./dom.js";
import { Contrast, dimensions, staleNote } from "./naming.js";

export const thumbnail = (key) =>
  element("img", { src: pictureUrl(key), alt: "", loading: "lazy", draggable: false });

export function tile(shape, contrast) {
  const node = element(
    "a",
    { className: "tile", title: shape.id, ...link(choosing({ shape: shape.id })) },
    thumbnail(shape.key),
    contrast.folder(shape),
    contrast.name(shape),
    element("span", { className: "soft" }, dimensions(shape)),
    contrast.attributes(shape, 2),
    staleNote(shape),
  );
  markIfChosen(node);
  return node;
}

export function tilesOf(shapes) {
  const contrast = new Contrast(shapes);
  return shapes.map((shape) => tile(shape, contrast));
}

export function markIfChosen(node) {
  node.ariaCurrent = node.title === current().shape;
}

export const heading = (title, ...notes) =>
  element(
    "header",
    { className: "heading" },
    element("h2", {}, ...[title].flat()),
    element("p", { className: "soft" }, notes.filter(Boolean).join(" · ")),
  );

// `page(start)` gives the next nodes, or none at the end.
export function endless(className, page) {
  const list = element("div", { className });
  const watcher = new IntersectionObserver(async (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    watcher.disconnect();
    await extend();
  });
  async function extend() {
    const nodes = await page(list.childElementCount);
    list.append(...nodes);
    // Several are watched, since a fast scroll can pass over any one of them.
    for (const node of nodes.slice(-Math.ceil(nodes.length / 2))) watcher.observe(node);
  }
  extend();
  return list;
}
