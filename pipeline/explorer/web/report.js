// The report's only script: the map, whose pictures are the galleries' own.

import { byId, colourOf } from "./dom.js";
import { ShapeMap } from "./map.js";

const data = JSON.parse(byId("map-data").textContent);
const pictures = new Map(
  [...document.querySelectorAll("img[data-point]")].map((img) => [+img.dataset.point, img.src]),
);

for (const dot of document.querySelectorAll(".swatch[data-group]")) {
  dot.style.background = colourOf(+dot.dataset.group);
}

new ShapeMap(byId("map"), data, {
  pictureOf: (point) => pictures.get(point),
  nameOf: (point) => data.names[point],
  groupTitle: (number) => data.groupNames[number] ?? `Group ${number}`,
  choose(point) {
    // Not a link to a fragment: a sandboxed frame has no address of its own.
    byId(`group-${data.colourings.group.numbers[point]}`)?.focus({ focusVisible: true });
  },
  inScrollingPage: true,
});
