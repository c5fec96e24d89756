// A search's query beside one of its matches. The panel keeps the query and all its results meanwhile.

import { amend, choosing, current, go, link } from "./address.js";
import { state } from "./api.js";
import { Comparison } from "./comparison.js";
import { byId, element, fill, onKeys } from "./dom.js";
import { copyablePath, millimetres } from "./naming.js";
import { matchIds } from "./panel.js";

const comparison = new Comparison(document.querySelector("#compare .comparison"));

function factRows(scenes) {
  const row = (title, values, note) =>
    element(
      "tr",
      { className: values[0] === values[1] || values.includes(undefined) ? "" : "differs" },
      element("th", { className: "soft" }, title),
      element("td", {}, values[0]),
      element("td", {}, values[1], note && element("span", { className: "soft" }, note)),
    );
  const sides = ["Length", "Width", "Height"].map((title, axis) => {
    const [own, other] = scenes.map((scene) => scene.extents?.[axis]);
    if (own == null) return null;
    const change = other === own ? null : ` (${other > own ? "+" : "−"}${millimetres(Math.abs(other - own))})`;
    return row(title, [own, other].map((value) => `${millimetres(value)} mm`), change);
  });
  const titles = new Set(scenes.flatMap((scene) => Object.keys(scene.attributes ?? {})));
  const attributes = [...titles].map((title) =>
    row(title, scenes.map(({ attributes }) => attributes && (attributes[title] ?? ""))),
  );
  const paths = row("Path", scenes.map(({ path }) => path && copyablePath(path)));
  paths.className = "";
  return [...sides, ...attributes, paths];
}

export async function showCompare(address) {
  Object.assign(byId("compare-back"), link({ with: null }));
  Object.assign(byId("search-by-match"), link(choosing({ shape: address.with })));
  const found = await comparison.show({ ...address, version: state.stamps.edition }, address.with);
  fill(byId("compared"), ...(found ? factRows(found.scenes) : []));
}

function step(by) {
  const next = matchIds()[matchIds().indexOf(current().with) + by];
  if (next) amend({ with: next, fitted: null });
}

byId("previous-match").onclick = () => step(-1);
byId("next-match").onclick = () => step(1);
onKeys(byId("compare"), {
  j: () => step(1),
  k: () => step(-1),
  ArrowDown: () => step(1),
  ArrowUp: () => step(-1),
  o: () => amend({ overlay: current().overlay ? null : "on" }),
  Escape: () => go({ with: null }),
});
