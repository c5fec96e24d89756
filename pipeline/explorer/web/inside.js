// Searches inside shapes: for the whole subject, or for a piece of it that clicks in the 3D view have picked.

import { amend, choosing, current, link, onlyView } from "./address.js";
import { newestOnly } from "./api.js";
import { byId, counted, element, fill } from "./dom.js";
import { askAbout } from "./files.js";
import { Contrast, gap, staleNote } from "./naming.js";
import { thumbnail } from "./tiles.js";
import { Viewer } from "./viewer.js";

const MOST_PATCHES = 32;
const [pieceViewer, holderViewer] = ["piece-view", "holder-view"].map((id) => new Viewer(byId(id)));
const [askPiece, askHolders, askHolder] = [0, 1, 2].map(() => newestOnly(askAbout));
const size = byId("patch-size");
let [searching, shownSubject] = [null, null];

// Each patch is a ball in the scene, written "x,y,z,radius". The address joins them with semicolons.
const patches = ({ pick }) => pick?.split(";") ?? [];
const patchAt = (point) => [...point, 10 ** size.value].map((value) => +(+value).toFixed(4)).join(",");
const setPatches = (list) => amend({ pick: list.slice(-MOST_PATCHES).join(";") || null, holder: null });
const asked = (address) => ({ pick: patches(address), where: address.where });

function summary({ verdict, matches }, isPiece) {
  if (verdict === "plain") return "This is too plain to mean anything. Include an edge, a hole or a step.";
  const [subject, shapes] = [isPiece ? "this piece" : "this part", counted(matches.length, "shape")];
  if (verdict === "none") return `No other shape holds ${subject}.`;
  if (verdict === "partly") return `No other shape holds all of ${subject}, but some of it lies on ${shapes}.`;
  return `Found ${subject} in ${shapes}.`;
}

function finding({ verdict, body, count, covered, gap: distance }) {
  const text = { copy: "the same part", body: "as a body" }[verdict] ?? `${Math.floor(100 * covered)}% covered`;
  return element(
    "span",
    { className: "measures" },
    element("span", { className: `verdict ${verdict}` }, text),
    body && element("span", {}, count > 1 ? `${body}, ${count} times` : body),
    element("span", { className: "soft" }, `gap ${gap(distance)}`),
  );
}

function holderRow(match, contrast) {
  const text = element("span", {}, contrast.folder(match), contrast.name(match), finding(match), staleNote(match));
  return element("a", { className: "row", title: match.id, ...link({ holder: match.id }) }, thumbnail(match.key), text);
}

export async function showPiece(address) {
  Object.assign(byId("inside-back"), link(onlyView("map")));
  const picked = patches(address);
  byId("undo-patch").disabled = byId("whole-part").disabled = !picked.length;
  const scene = await askPiece(address, "inside/piece", { pick: picked });
  const subject = JSON.stringify([address.shape, address.file]);
  pieceViewer.show(scene, null, subject === shownSubject);
  shownSubject = subject;
  const hint = picked.length ? "Click to add to the piece." : "Click on it to search for a piece of it.";
  fill(byId("piece-caption"), element("strong", {}, scene.id ?? scene.name), element("span", { className: "soft" }, hint));
}

export function showHolders(address) {
  byId("inside-summary").textContent = "Searching…";
  byId("holders").ariaBusy = true;
  const list = ({ matches }, text) => {
    const contrast = new Contrast(matches);
    fill(byId("holders"), ...matches.map((match) => holderRow(match, contrast)));
    byId("holders").ariaBusy = false;
    byId("inside-summary").textContent = text;
    return matches;
  };
  searching = askHolders(address, "inside/holders", asked(address)).then(
    (found) => list(found, summary(found, address.pick != null)),
    (error) => list({ matches: [] }, error.message),
  );
}

export async function showHolder(address) {
  holderViewer.show(null);
  fill(byId("holder-caption"));
  const matches = await searching;
  const match = matches.find(({ id }) => id === address.holder) ?? matches[0];
  for (const row of byId("holders").children) row.ariaCurrent = row.title === match?.id;
  if (!match) return;
  const awaited = searching;
  const scene = await askHolder(address, "inside/holder", { ...asked(address), other: match.id });
  if (awaited !== searching) return;
  holderViewer.show(scene);
  const open = element("a", { className: "accent", ...link({ ...onlyView("map"), ...choosing({ shape: match.id }) }) }, "Open");
  fill(byId("holder-caption"), element("strong", {}, match.id), finding(match), open);
}

pieceViewer.onPick = (hit) => hit && setPatches([...patches(current()), patchAt(hit.point)]);
size.onchange = () => {
  const list = patches(current());
  if (list.length) setPatches([...list.slice(0, -1), patchAt(list.at(-1).split(",").slice(0, 3))]);
};
byId("undo-patch").onclick = () => setPatches(patches(current()).slice(0, -1));
byId("whole-part").onclick = () => setPatches([]);
