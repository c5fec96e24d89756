// The side panel: one shape or dropped file, the verdict on it, and the shapes most like it.

import { amend, choosing, current, go, link, onlyView } from "./address.js";
import { groupTitle, newestOnly, state } from "./api.js";
import { byId, counted, element, fill, swatch } from "./dom.js";
import { askAbout, fileOf } from "./files.js";
import { markOnMap } from "./mapping.js";
import { Contrast, copyablePath, dimensions, measures, staleNote } from "./naming.js";
import { thumbnail } from "./tiles.js";
import { verdictLine, verdictOf } from "./verdicts.js";
import { Viewer } from "./viewer.js";

const [FIRST_MATCHES, MORE_MATCHES, MOST_MATCHES] = [12, 24, 300];
const UNITS = ["um", "mm", "cm", "m", "in", "ft"];

export const viewer = new Viewer(byId("view"));
const [askScene, askSimilar, askCritical] = [0, 1, 2].map(() => newestOnly(askAbout));
const [critical, sameSize] = [byId("critical"), byId("same-size")];
let [chosenKey, matches] = [-1, []];

export const hasSubject = ({ shape, file }) => (shape ?? file) != null;

export const matchIds = () => matches.map((match) => match.id);

function mark() {
  const isShown = hasSubject(current());
  markOnMap(isShown ? chosenKey : -1, isShown ? matches.map((match) => match.key) : []);
}

export async function showSubject(address) {
  byId("subject").hidden = !hasSubject(address);
  byId("welcome").hidden = hasSubject(address);
  chosenKey = -1;
  if (!hasSubject(address)) return mark();
  viewer.show(null);
  byId("title").textContent = address.shape ?? fileOf(address.file)?.name ?? "Your file";
  for (const id of ["path", "facts", "properties", "critical-note"]) fill(byId(id));
  byId("panel").scrollTop = 0;
  // The search meets the same fault, and reports it in place of the verdict.
  const scene = await askScene(address, "scene").catch(() => null);
  if (!scene) return;
  chosenKey = scene.key ?? -1;
  mark();
  viewer.show(scene);
  describe(scene, address);
  showCritical();
}

function describe(scene, address) {
  const isStored = scene.id != null;
  byId("title").textContent = scene.name;
  fill(byId("path"), isStored ? copyablePath(scene.path) : unitOf(scene, address), staleNote(scene));
  const group = () =>
    element("a", link({ ...onlyView("groups"), group: scene.group }), swatch(scene.group), groupTitle(scene.group));
  const match = () => element("a", link({ ...onlyView("match"), a: scene.id }), "Match its points");
  const inside = scene.extents && element("a", { className: "accent", ...link(onlyView("inside")) }, "Search inside");
  const facts = [...measures(scene), inside, isStored && group(), isStored && state.matches && match(), scene.label];
  fill(byId("facts"), ...facts.map((fact) => fact && element("li", { className: "clipped" }, fact)));
  const properties = Object.entries(scene.attributes ?? {}).map(([title, value]) =>
    element("div", {}, element("dt", { className: "soft clipped" }, title), element("dd", {}, value)),
  );
  fill(byId("properties"), ...properties);
}

function unitOf({ unit, extents }, { units }) {
  if (!extents) return element("span", { className: "soft" }, "Your file, which is not added to the run.");
  if (unit) return element("span", { className: "soft" }, `Your file, which states its unit: ${unit}.`);
  const select = element("select", { id: "units" }, ...UNITS.map((name) => element("option", {}, name)));
  select.value = units ?? state.units;
  select.onchange = () => amend({ units: select.value });
  return element("label", { className: "path soft" }, "Your file states no unit. It is read as", select);
}

function say(text, verdict = "none") {
  byId("verdict").textContent = text;
  byId("verdict").dataset.verdict = verdict;
}

export async function showMatches(address) {
  if (!hasSubject(address)) return;
  const count = Math.min(+address.count || FIRST_MATCHES, MOST_MATCHES);
  sameSize.checked = address.same != null;
  say("Searching…");
  byId("matches").ariaBusy = true;
  try {
    const found = await askSimilar(address, "similar", { count, same_size: sameSize.checked, where: address.where });
    matches = found.matches;
    say(verdictLine(found, address), found.verdict);
  } catch (error) {
    matches = [];
    say(error.message, "error");
  }
  const contrast = new Contrast(matches);
  fill(byId("matches"), ...matches.map((match) => matchRow(match, contrast)));
  byId("matches").ariaBusy = false;
  byId("more").hidden = matches.length < count || count === MOST_MATCHES;
  byId("more").onclick = () => amend({ count: count + MORE_MATCHES });
  markCompared(current());
  mark();
}

function matchRow(match, contrast) {
  const text = element(
    "span",
    {},
    contrast.folder(match),
    contrast.name(match),
    element("span", { className: "measures" }, verdictOf(match), element("span", {}, dimensions(match))),
    contrast.attributes(match),
    staleNote(match),
  );
  const compare = link({ with: match.id, fitted: null });
  return element("a", { className: "row", title: match.id, ...compare }, thumbnail(match.key), text);
}

export function markCompared(address) {
  for (const row of byId("matches").children) {
    row.ariaCurrent = row.title === address.with;
    if (row.title === address.with) row.scrollIntoView({ block: "nearest" });
  }
}

async function showCritical() {
  const address = current();
  const marks = critical.checked ? await askCritical(address, "critical") : null;
  const isWanted = marks && critical.checked && ["shape", "file"].every((key) => current()[key] === address[key]);
  viewer.showPoints(isWanted ? marks.points : null);
  byId("critical-note").textContent = isWanted ? `The network's maxima lie on ${counted(marks.count, "point")}` : "";
}

critical.onchange = showCritical;
sameSize.onchange = () => amend({ same: sameSize.checked ? "size" : null });
byId("close").onclick = () => go(choosing({}));
