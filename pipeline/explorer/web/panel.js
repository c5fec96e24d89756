// The side panel: one shape or dropped file, its 3D view, and the shapes most like it.

import { link, onlyView } from "./address.js";
import { collection, newestOnly } from "./api.js";
import { byId, counted, element, swatch } from "./dom.js";
import { dimensions, measures, tile } from "./tiles.js";
import { Viewer } from "./viewer.js";

const NOTICES = {
  copy: "The collection has a copy of this part.",
  mirrored: "No copy, but the collection has its mirror image.",
  resized: "No copy, but the collection has this shape at another size.",
  similar: "No copy, but the collection has parts of the same kind.",
  none: "Nothing is close. These are the least unlike it.",
};

const viewer = new Viewer(byId("view"));
const [askScene, askSimilar, askCritical] = [newestOnly(), newestOnly(), newestOnly()];
const [critical, sameSize] = [byId("critical"), byId("same-size")];

// What is shown: {row} or {file}, with its critical points once they are known.
let subject = null;
let onMatches = () => {};

export function whenMatched(callback) {
  onMatches = callback;
}

export function showNothing() {
  subject = null;
  byId("subject").hidden = true;
  byId("welcome").hidden = false;
  onMatches(-1, []);
}

export async function showShape(row) {
  const shown = begin({ row });
  const loading = askScene(`shapes/${row}/scene`);
  search(shown);
  try {
    const scene = await loading;
    if (shown !== subject) return;
    const group = element(
      "a",
      link({ ...onlyView("groups"), group: scene.group }),
      swatch(scene.group),
      `Group ${scene.group}`,
    );
    const match = element("a", link({ ...onlyView("match"), a: row }), "Match its points");
    describe(scene, scene.id, group, collection.matches ? match : null, scene.label);
  } catch (error) {
    if (shown === subject) showBlank("No shape to show", error.message);
  }
}

export function showFile(file) {
  const shown = begin({ file });
  showBlank(file.name, "Reading…");
  search(shown);
}

function showBlank(title, note) {
  viewer.show(null);
  byId("title").textContent = title;
  byId("path").textContent = note;
  byId("critical-note").textContent = "";
  byId("facts").replaceChildren();
}

function begin(shown) {
  subject = shown;
  byId("subject").hidden = false;
  byId("welcome").hidden = true;
  byId("panel").scrollTop = 0;
  onMatches(shown.row ?? -1, []);
  return shown;
}

function describe(scene, path, ...facts) {
  subject.described = true;
  viewer.show(scene);
  byId("title").textContent = scene.name;
  byId("path").textContent = path === scene.name ? "" : path;
  const chips = [...facts, ...measures(scene)].filter((fact) => fact != null);
  byId("facts").replaceChildren(...chips.map((fact) => element("li", { className: "clipped" }, fact)));
  showCritical();
}

async function search(shown) {
  const { row, file } = shown;
  const parameters = { same_size: sameSize.checked };
  byId("verdict").hidden = true;
  byId("matches").ariaBusy = true;
  try {
    if (file?.size > collection.maxUploadMb * 2 ** 20) throw new Error(collection.tooLarge);
    const found = await (file
      ? askSimilar("search", { ...parameters, name: file.name }, { method: "POST", body: file })
      : askSimilar(`shapes/${row}/similar`, parameters));
    if (shown !== subject) return;
    if (file && !shown.described) {
      shown.critical = found.critical;
      describe(found.scene, "Your file, which is not added to the collection");
    }
    showMatches(found.matches, notice(found), found.verdict);
    onMatches(
      row ?? -1,
      found.matches.map((match) => match.row),
    );
  } catch (error) {
    if (shown !== subject) return;
    if (file && !shown.described) byId("path").textContent = "";
    showMatches([], error.message);
  }
}

function notice({ matches, verdict }) {
  if (!matches.length) return "No other shape qualifies.";
  // Graphs have no geometry to compare, so all but copies are ranked by descriptor alone.
  return verdict === "none" && !matches[0].extents ? "These are the nearest by descriptor." : NOTICES[verdict];
}

function verdictOf({ verdict, deviation, scale }) {
  if (verdict === "none") return element("span", { className: "verdict none" }, "not close");
  const size = `×${+scale.toPrecision(3)}`;
  const gap = `${(100 * deviation).toFixed(1)}% apart`;
  const title = `${gap} once aligned and scaled; size ${size}`;
  const text = { resized: `resized ${size}`, similar: `similar, ${gap}` }[verdict] ?? verdict;
  return element("span", { className: `verdict ${verdict}`, title }, text);
}

function matchTile(match) {
  const node = tile(match, verdictOf(match));
  if (match.extents) node.append(element("span", { className: "soft" }, dimensions(match.extents, "×")));
  return node;
}

function showMatches(matches, text, verdict = "none") {
  Object.assign(byId("verdict"), { textContent: text, hidden: false });
  byId("verdict").dataset.verdict = verdict;
  byId("matches").replaceChildren(...matches.map(matchTile));
  byId("matches").ariaBusy = false;
}

async function showCritical() {
  const shown = subject;
  if (critical.checked && !shown.file) shown.critical ??= await askCritical(`shapes/${shown.row}/critical`);
  if (shown !== subject) return;
  const marks = critical.checked ? shown.critical : null;
  viewer.showPoints(marks?.points);
  byId("critical-note").textContent = marks
    ? `The network's maxima lie on ${counted(marks.count, "point")}`
    : "";
}

critical.onchange = showCritical;
sameSize.onchange = () => search(subject);
