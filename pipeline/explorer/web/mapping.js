// The map within the app: it follows the run and the address, and marks the shape in the panel.

import { amend, choosing, current, go } from "./address.js";
import { ask, groupTitle, newestOnly, pictureUrl } from "./api.js";
import { byId } from "./dom.js";
import { ShapeMap } from "./map.js";

const askNewest = newestOnly();
let map = null;
let marks = [-1, []];

const idOf = async (point) => (await ask("shape", { key: map.data.keys[point] })).id;

export async function showMap({ where }) {
  const data = await askNewest("map", { where });
  map?.load(data);
  map ??= new ShapeMap(byId("map"), data, {
    pictureOf: (point) => pictureUrl(map.data.keys[point]),
    nameOf: idOf,
    groupTitle,
    choose: async (point) => go(choosing({ shape: await idOf(point) })),
    changed: () => amend(map.viewpoint),
  });
  moveMap(current());
  map.mark(...marks, false);
  byId("laying-out")?.remove();
}

export function moveMap(address) {
  if (map && Object.entries(map.viewpoint).some(([key, value]) => value != address[key])) map.viewpoint = address;
}

export function markOnMap(chosenKey, similarKeys) {
  const isNew = chosenKey !== marks[0];
  marks = [chosenKey, similarKeys];
  map?.mark(...marks, isNew && !byId("map").hidden);
}
