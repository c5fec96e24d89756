// Names and measures of shapes, written so that what tells them apart stands out.

import { counted, element } from "./dom.js";

const MOST_ATTRIBUTES = 3;
const wordsOf = (text) => text.split(/(?<=[\s_,-])|(?=\.[a-z]\w*$)/i);
export const breakable = (path) => path.split(/(?<=\/)/).flatMap((part) => [part, element("wbr")]);
const folderOf = ({ id, name }) => id.slice(0, Math.max(id.lastIndexOf(name), 0)).split("/").filter(Boolean);

export const millimetres = (value) =>
  (value >= 1000 ? Math.round(value) : +value.toPrecision(4)).toLocaleString("en", {
    maximumSignificantDigits: 9,
  });

export const dimensions = ({ extents }) => (extents ? `${extents.map(millimetres).join(" × ")} mm` : null);

export const measures = (scene) =>
  scene.extents
    ? [dimensions(scene), counted(scene.elements, scene.faces ? "face" : "point")]
    : [counted(scene.elements, "node"), counted(scene.links, "edge")];

// A gap in mm, to two digits.
export const gap = (value) => `${millimetres(+Math.max(value, 0.001).toPrecision(2))} mm`;

export const times = (scale) => `×${+scale.toPrecision(4)}`;

// Sets in bold the words that not all of `texts` hold. Long names may break between words.
function contrasted(text, texts) {
  const others = [...new Set(texts)].map((other) => new Set(wordsOf(other)));
  return wordsOf(text).flatMap((word) => [
    others.every((words) => words.has(word)) ? word : element("b", {}, word),
    element("wbr"),
  ]);
}

// Describes any of these shapes by how it differs from the others.
export class Contrast {
  constructor(shapes) {
    this.names = shapes.map((shape) => shape.name);
    const folders = shapes.map(folderOf);
    this.firstFolders = folders[0] ?? [];
    const shared = this.firstFolders.findIndex((part, depth) => folders.some((own) => own[depth] !== part));
    this.sharedFolders = shared < 0 ? this.firstFolders.length : shared;
    const titles = new Set(shapes.flatMap((shape) => Object.keys(shape.attributes ?? {})));
    const varies = (title) => new Set(shapes.map((shape) => shape.attributes?.[title])).size > 1;
    this.titles = [...titles].sort((a, b) => varies(b) - varies(a));
  }

  name(shape) {
    return element("span", { className: "name" }, ...contrasted(shape.name, this.names));
  }

  // The folders that the shapes do not share.
  folder(shape) {
    const parts = folderOf(shape).slice(this.sharedFolders);
    return parts.length ? element("span", { className: "folder soft" }, ...breakable(`${parts.join("/")}/`)) : null;
  }

  // The last of the folders that they all share.
  get home() {
    return this.firstFolders[this.sharedFolders - 1];
  }

  attributes(shape, most = MOST_ATTRIBUTES) {
    const telling = this.titles.filter((title) => shape.attributes?.[title]).slice(0, most);
    const own = Object.keys(shape.attributes ?? {}).filter((title) => telling.includes(title));
    const chips = own.map((title) =>
      element("span", { className: "clipped", title: `${title}: ${shape.attributes[title]}` }, shape.attributes[title]),
    );
    return chips.length ? element("span", { className: "attributes" }, ...chips) : null;
  }
}

// A source path, with a button that copies it.
export function copyablePath(path) {
  const text = element("span", { className: "soft" }, ...breakable(path));
  const button = element("button", { className: "small", ariaLabel: "Copy the path" }, "Copy");
  button.onclick = async () => {
    if (navigator.clipboard) await navigator.clipboard.writeText(path);
    else {
      // A page that is served over plain HTTP to another machine has no clipboard object.
      getSelection().selectAllChildren(text);
      document.execCommand("copy");
    }
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  return element("span", { className: "path" }, text, button);
}

export const staleNote = ({ stale }) =>
  stale ? element("span", { className: "stale", title: stale }, "Its file no longer reads") : null;
