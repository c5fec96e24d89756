// Copies: a list of pairs, and the chosen pair side by side, turning together.

import { current, link } from "./address.js";
import { ask, newestOnly } from "./api.js";
import { byId, counted, element } from "./dom.js";
import { endless, measures, millimetres, shortName, thumbnail } from "./tiles.js";
import { Camera, Viewer } from "./viewer.js";

const askNewest = newestOnly();
const camera = new Camera();
const sides = [...document.querySelectorAll("#pair figure")].map((figure) => ({
  viewer: new Viewer(figure.querySelector(".viewer"), camera),
  caption: figure.querySelector("figcaption"),
}));
let total = 0;

const chosen = () => +(current().pair ?? 0);

function pairRow(pair) {
  return element(
    "a",
    {
      className: "pair-row",
      id: `pair-${pair.number}`,
      ariaCurrent: pair.number === chosen(),
      ...link({ pair: pair.number }),
    },
    thumbnail(pair.a.row),
    element("div", {}, shortName(pair.a), shortName(pair.b)),
    element("span", { className: "soft" }, pair.kind),
  );
}

// Until there are pairs, each visit looks again: the command may have run meanwhile.
async function list() {
  const first = await ask("duplicates");
  total = first.total;
  byId("not-searched").hidden = total !== null;
  byId("no-copies").hidden = total !== 0;
  byId("copies").hidden = !total;
  byId("pair-count").textContent = counted(total ?? 0, "pair");
  const page = async (start) =>
    start >= total ? [] : (start ? await ask("duplicates", { start }) : first).pairs.map(pairRow);
  byId("pairs").replaceChildren(endless("", page));
}

export async function showDuplicates() {
  if (!total) await list();
  if (!total) return;
  for (const row of document.querySelectorAll(".pair-row")) row.ariaCurrent = row.id === `pair-${chosen()}`;
  const pair = await askNewest(`duplicates/${chosen()}`);
  const scale = pair.kind.includes("scaled") ? `, at ${+pair.scale.toPrecision(4)} times the size` : "";
  const gap = millimetres(Math.max(pair.deviation, 0.001));
  byId("pair-title").textContent = (pair.kind.includes("mirrored") ? "A mirror image" : "A copy") + scale;
  byId("pair-note").textContent = pair.scenes[0].extents
    ? `Once aligned, the surfaces lie within ${gap} mm of each other. Drag either to turn both.`
    : "The same graph, whatever the numbers of its nodes. Its drawing may differ.";
  pair.scenes.forEach((scene, side) => {
    sides[side].viewer.show(scene);
    sides[side].caption.replaceChildren(
      element("a", link({ view: "map", pair: null, shape: scene.row }), element("strong", {}, scene.id)),
      element("p", { className: "soft" }, measures(scene).join(" · ")),
    );
  });
}
