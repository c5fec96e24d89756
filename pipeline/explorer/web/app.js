// The explorer's entry point: it shows what the address names, and takes dropped files.

import { amend, choosing, current, go, link, onlyView } from "./address.js";
import { author, followRun, state } from "./api.js";
import { batchStamp, setBatch, showBatch } from "./batch.js";
import { showClasses, showPile } from "./classify.js";
import { showCompare } from "./compare.js";
import { byId, counted, onTyping } from "./dom.js";
import { listing, showSets } from "./duplicates.js";
import { takeFiles } from "./files.js";
import { showFilters } from "./filters.js";
import { showGroups, showMembers, showNamed } from "./galleries.js";
import { showHolder, showHolders, showPiece } from "./inside.js";
import { moveMap, showMap } from "./mapping.js";
import { showMatch } from "./match.js";
import { hasSubject, markCompared, showMatches, showSubject } from "./panel.js";
import { showReview } from "./review.js";
import { markIfChosen } from "./tiles.js";

const VIEWS = ["map", "groups", "duplicates", "classify", "match", "files"];
const WITHOUT_PANEL = ["duplicates", "match", "inside"];
const subject = ({ shape, file, units }) => [shape, file, units];
const layout = ({ overlay, fitted }) => [overlay, fitted];
// On a phone the panel covers the view, so it closes when another view is asked for.
const uncovering = () => (matchMedia("(max-width: 860px)").matches ? choosing({}) : {});

// The parts of the page: the section that each is in, how it is shown, and what it depends on beside the run.
const PARTS = [
  ["map", showMap, (now) => [now.where, state.stamps.labels, state.stamps.names]],
  ["map", moveMap, (now) => [now.at, now.colour, now.only, now.pictures]],
  ["groups", showGroups, (now) => [now.where, state.stamps.names]],
  [
    "shapes",
    (now) => (now.name == null ? showMembers(now) : showNamed(now)),
    (now) => [now.name, now.group, now.part, now.where, state.names[now.group]],
  ],
  ["files", showBatch, (now) => [batchStamp(), now.where]],
  ["compare", showCompare, (now) => [subject(now), now.with, layout(now)]],
  ["inside", showPiece, (now) => [subject(now), now.pick]],
  ["inside", showHolders, (now) => [subject(now), now.pick, now.where]],
  ["inside", showHolder, (now) => [subject(now), now.pick, now.where, now.holder]],
  ["duplicates", showSets, (now) => [listing(now), state.stamps.duplicates]],
  ["duplicates", showReview, (now) => [listing(now), now.first, now.member, layout(now), state.stamps.duplicates]],
  ["classify", showClasses, (now) => [now.pile, now.class, state.stamps.labels]],
  ["classify", showPile, (now) => [now.pile, now.class]],
  ["match", showMatch, (now) => [now.a, now.b]],
  [null, showFilters, (now) => now.where],
  [null, showSubject, subject],
  [null, showMatches, (now) => [subject(now), now.count, now.same, now.where]],
  [null, markCompared, (now) => now.with],
  [null, () => document.querySelectorAll(".tile").forEach(markIfChosen), (now) => now.shape],
];
const shown = new Map();

function sectionOf(now) {
  if (now.with != null && hasSubject(now)) return "compare";
  if ((now.name ?? now.group ?? now.part) != null) return "shapes";
  if (now.view === "inside" && hasSubject(now)) return "inside";
  return VIEWS.includes(now.view) ? now.view : "map";
}

function route() {
  const now = current();
  const section = sectionOf(now);
  for (const node of document.querySelectorAll("main > section")) node.hidden = node.id !== section;
  for (const tab of document.querySelectorAll("#views a")) {
    Object.assign(tab, link({ ...onlyView(tab.dataset.view), ...uncovering() }), { ariaCurrent: tab.dataset.view === now.view });
  }
  byId("panel").hidden = WITHOUT_PANEL.includes(section) || (section === "classify" && !hasSubject(now));
  // A narrow screen has room for one thing at a time, and its styles choose by these.
  Object.assign(document.body.dataset, { section, subject: hasSubject(now), set: now.first != null });
  byId("count").textContent = counted(state.count, "shape");
  if (document.activeElement !== byId("find")) byId("find").value = now.name ?? "";
  for (const [home, show, inputs] of PARTS) {
    const signature = JSON.stringify([state.stamps.edition, inputs(now)]);
    if ((home ?? section) !== section || shown.get(show) === signature) continue;
    shown.set(show, signature);
    // What failed is tried again at the next change.
    Promise.resolve(show(now)).catch((error) => {
      shown.delete(show);
      throw error;
    });
  }
}

async function searchByFiles(given) {
  if (!given.length) return;
  const files = await takeFiles(given);
  if (files.length > 1) {
    setBatch(files);
    go({ ...onlyView("files"), ...choosing({}) });
    return route();
  }
  const view = WITHOUT_PANEL.includes(current().view) && current().view !== "inside" && onlyView("map");
  go({ ...view, ...choosing({ file: files[0].token }) });
}

function listenForFiles() {
  const picker = byId("file");
  for (const button of document.querySelectorAll(".choose-file")) button.onclick = () => picker.click();
  picker.onchange = () => {
    searchByFiles([...picker.files]);
    picker.value = "";
  };
  window.ondragenter = window.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("drop").hidden = false;
  };
  window.ondragleave = (event) => void (byId("drop").hidden ||= !event.relatedTarget);
  addEventListener("drop", (event) => {
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    if (items.length) event.preventDefault();
    byId("drop").hidden = true;
    searchByFiles(items.map((item) => (item.webkitGetAsEntry()?.isDirectory ? item.webkitGetAsEntry() : item.getAsFile())));
  });
}

onTyping(byId("find"), (name) => {
  const changes = { name, with: null, ...uncovering() };
  (current().name == null ? go : amend)(changes);
});
for (const field of document.querySelectorAll(".author input")) {
  Object.assign(field, { value: localStorage.author ?? "", placeholder: author() });
  field.oninput = () => {
    localStorage.author = field.value;
    for (const other of document.querySelectorAll(".author input")) other.value = field.value;
  };
  field.onchange = () => field.blur();
}
addEventListener("hashchange", route);
addEventListener("runchange", route);
listenForFiles();
route();
followRun();
