// The explorer's entry point: it shows what the address names, and takes dropped files.

import { current, go, link, linkTo, onlyView } from "./address.js";
import { ask, pictureUrl } from "./api.js";
import { byId } from "./dom.js";
import { showDuplicates } from "./duplicates.js";
import { showGroup, showGroups, showNamed } from "./galleries.js";
import { ShapeMap } from "./map.js";
import { showMatch } from "./match.js";
import { showFile, showNothing, showShape, whenMatched } from "./panel.js";
import { markIfChosen } from "./tiles.js";

const TYPING_MS = 150;
const WITHOUT_PANEL = ["duplicates", "match"];
let shown = {};
let map = null;
let marks = [-1, []];

function route() {
  const [before, now] = [shown, current()];
  shown = now;
  const listing = now.name ?? now.group;
  const section = listing == null ? now.view : "shapes";
  for (const node of document.querySelectorAll("main > section")) node.hidden = node.id !== section;
  for (const tab of document.querySelectorAll("nav a")) {
    Object.assign(tab, link(onlyView(tab.dataset.view)), { ariaCurrent: tab.dataset.view === now.view });
  }
  byId("panel").hidden = WITHOUT_PANEL.includes(section);
  if (document.activeElement !== byId("find")) byId("find").value = now.name ?? "";

  if (section === "groups") showGroups();
  if (section === "duplicates") showDuplicates();
  if (section === "match") showMatch();
  if (section === "shapes" && (now.name !== before.name || now.group !== before.group)) {
    if (now.name != null) showNamed(now.name);
    else showGroup(+now.group);
  }
  if (now.shape === before.shape) return;
  document.querySelectorAll(".tile").forEach(markIfChosen);
  if (now.shape == null) showNothing();
  else showShape(+now.shape);
}

function searchByFile(file) {
  if (!file) return;
  const view = WITHOUT_PANEL.includes(shown.view) && onlyView("map");
  history.pushState(null, "", linkTo({ shape: null, ...view }));
  route();
  showFile(file);
}

function takeFiles() {
  const picker = byId("file");
  for (const button of document.querySelectorAll(".choose-file")) button.onclick = () => picker.click();
  picker.onchange = () => {
    searchByFile(picker.files[0]);
    picker.value = "";
  };
  addEventListener("dragover", (event) => {
    event.preventDefault();
    byId("drop").hidden = !event.dataTransfer.types.includes("Files");
  });
  byId("drop").ondragleave = () => (byId("drop").hidden = true);
  addEventListener("drop", (event) => {
    event.preventDefault();
    byId("drop").hidden = true;
    searchByFile(event.dataTransfer.files[0]);
  });
}

function findByName() {
  let typing;
  byId("find").oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      const address = linkTo({ name: target.value.trim() || null });
      if (shown.name == null) location.assign(address);
      else location.replace(address);
    }, TYPING_MS);
  };
}

whenMatched((...latest) => {
  marks = latest;
  map?.mark(...marks);
});
addEventListener("hashchange", route);
takeFiles();
findByName();
route();

const data = await ask("map");
map = new ShapeMap(byId("map"), data, {
  pictureOf: (point) => pictureUrl(data.rows[point]),
  nameOf: async (point) => (await ask(`shapes/${data.rows[point]}`)).id,
  choose: (point) => go({ shape: data.rows[point] }),
});
map.mark(...marks);
byId("laying-out").remove();
