// Thumbnails, and lists that grow as they are scrolled.

import { current, link } from "./address.js";
import { pictureUrl } from "./api.js";
import { counted, element } from "./dom.js";

const TAIL = 8;

export const thumbnail = (row) =>
  element("img", { src: pictureUrl(row), alt: "", loading: "lazy", draggable: false });

// A long name loses its middle, since names often differ only at the end.
export function shortName({ id, name }) {
  const letters = [...name];
  const parts = [letters.slice(0, -TAIL), letters.slice(-TAIL)].map((part) => part.join(""));
  return element("span", { className: "name", title: id }, ...parts.map((part) => element("span", {}, part)));
}

export function tile(shape, note) {
  const node = element(
    "a",
    { className: "tile", title: shape.id, ...link({ shape: shape.row }) },
    thumbnail(shape.row),
    shortName(shape),
    note && element("span", { className: "soft clipped" }, note),
  );
  node.dataset.row = shape.row;
  markIfChosen(node);
  return node;
}

export function markIfChosen(node) {
  node.ariaCurrent = node.dataset.row === current().shape;
}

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

export const millimetres = (value) =>
  (value >= 1000 ? Math.round(value) : +value.toPrecision(4)).toLocaleString("en", {
    maximumSignificantDigits: 9,
  });

export const dimensions = (extents, times = " × ") => extents.map(millimetres).join(times);

export const measures = ({ extents, elements, faces, links }) =>
  extents
    ? [`${dimensions(extents)} mm`, counted(elements, faces ? "face" : "point")]
    : [counted(elements, "node"), counted(links, "edge")];
