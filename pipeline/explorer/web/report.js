// The report's only script: the map, whose pictures are the galleries' own.

import { byId, colourOf } from "./dom.js";
import { ShapeMap } from "./map.js";

const data = JSON.parse(byId("map-data").textContent);
const pictures = new Map(
  [...document.querySelectorAll("img[data-row]")].map((img) => [+img.dataset.row, img.src]),
);

for (const dot of document.querySelectorAll(".swatch[data-group]")) {
  dot.style.background = colourOf(+dot.dataset.group);
}

new ShapeMap(byId("map"), data, {
  pictureOf: (point) => pictures.get(data.rows[point]),
  nameOf: (point) => data.names[point],
  choose(point) {
    // Not a link to a fragment: a sandboxed frame has no address of its own.
    byId(`group-${data.groups[point]}`)?.focus({ focusVisible: true });
  },
  inScrollingPage: true,
});
