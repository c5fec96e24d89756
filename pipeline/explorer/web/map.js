// The map: a dot for each shape, and pictures wherever there is room for them.

import { colourOf, element, followSize, onDrag, oncePerFrame, swatch, wheelZoom } from "./dom.js";
import { packedColours, paintDots } from "./dots.js";
import { fillLegend } from "./legend.js";

const PICTURE = 58; // pixels, as are the next four
const STICKER = 72;
const SPACING = 68;
const CELL = 4;
const PADDING = 56;
const MAX_ZOOM = 500;
const MAX_STRETCH = 1.8;
const SETTLE_MS = 120;
const MIDDLE = 50_000; // of the map, in its own units
const FADED = "#e6e9ee";

const limited = (zoom) => Math.min(MAX_ZOOM, Math.max(0.5, zoom));

// A picture with a white halo that lifts it off the dots. It is blank until `loaded` is called.
function sticker(src, loaded) {
  const sharpness = 2 * devicePixelRatio;
  const canvas = element("canvas", { width: STICKER * sharpness, height: STICKER * sharpness });
  const onload = ({ target }) => {
    const context = canvas.getContext("2d");
    Object.assign(context, { shadowColor: "#fff", shadowBlur: 4 * sharpness });
    const [margin, side] = [((STICKER - PICTURE) / 2) * sharpness, PICTURE * sharpness];
    for (let layer = 0; layer < 4; layer++) context.drawImage(target, margin, margin, side, side);
    loaded();
  };
  element("img", { fetchPriority: "low", onload, src });
  return canvas;
}

export class ShapeMap {
  // A point is a position in the lists of `data`, which is what Overview.map_data returns.
  // `pictureOf(point)` gives an image's URL or nothing, and `nameOf(point)` a name or its promise.
  // `changed()` is called once the user has moved the map or changed its colours.
  constructor(root, data, { pictureOf, nameOf, groupTitle, choose, changed, inScrollingPage = false }) {
    Object.assign(this, { root, pictureOf, nameOf, groupTitle, changed });
    this.canvas = root.querySelector("canvas");
    this.context = this.canvas.getContext("2d", { alpha: false });
    this.tooltip = root.querySelector(".tooltip");
    Object.assign(this, { hovered: -1, zoom: 1, centre: [MIDDLE, MIDDLE], colouring: "group", only: null });
    this.redraw = oncePerFrame(() => this.draw());
    this.listen(choose, inScrollingPage);
    this.load(data);
    followSize(this.canvas, () => {
      this.image = this.context.createImageData(this.canvas.width, this.canvas.height);
      this.moved();
      this.draw();
    });
  }

  control(name) {
    return this.root.querySelector(`[name=${name}]`);
  }

  load(data) {
    const count = data.keys.length;
    Object.assign(this, { data, x: new Float32Array(count), y: new Float32Array(count) });
    this.room = new Int32Array(count);
    this.visible = this.room.subarray(0, 0);
    this.spans = [data.x, data.y].map(
      (values) => values.reduce((a, b) => Math.max(a, b)) - values.reduce((a, b) => Math.min(a, b)),
    );
    this.pictures = new Map();
    this.marked = { chosen: -1, similar: [] };
    const options = Object.keys(data.colourings).map((value) => element("option", { value }, `Colour by ${value}`));
    this.control("colour").replaceChildren(...options);
    this.control("colour").hidden = options.length < 2;
    this.colourBy(this.colouring, this.only);
  }

  // What an address must hold to show the map as it is. Each default is null.
  get viewpoint() {
    const isWhole = this.zoom === 1 && this.centre.every((value) => value === MIDDLE);
    return {
      at: isWhole ? null : [...this.centre.map(Math.round), +this.zoom.toPrecision(4)].join("_"),
      colour: this.colouring === "group" ? null : this.colouring,
      only: this.only?.toString() ?? null,
      pictures: this.showPictures.checked ? null : "off",
    };
  }

  set viewpoint({ at, colour, only, pictures }) {
    const given = (at ?? "").split("_").map(Number);
    const [x, y, zoom] = given.length === 3 && given.every(Number.isFinite) ? given : [MIDDLE, MIDDLE, 1];
    Object.assign(this, { centre: [x, y], zoom: limited(zoom) });
    this.showPictures.checked = pictures !== "off";
    this.colourBy(colour ?? "group", only == null ? null : +only);
  }

  listen(choose, inScrollingPage) {
    const { canvas } = this;
    const drag = (dx, dy) => {
      this.centre = [this.centre[0] - dx / this.scale[0], this.centre[1] - dy / this.scale[1]];
      this.movedByUser();
    };
    onDrag(canvas, drag, (event) => {
      const point = this.pointAt(event);
      if (point >= 0) choose(point);
    });
    canvas.addEventListener("wheel", (event) => {
      if (inScrollingPage && !event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const [dx, dy] = [event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2];
      this.zoomBy(wheelZoom(event), dx, dy);
    });
    canvas.addEventListener("pointermove", (event) => this.hover(event.buttons ? -1 : this.pointAt(event)));
    canvas.addEventListener("pointerleave", () => this.hover(-1));
    // In a page that scrolls, one finger scrolls it, and the buttons zoom.
    if (inScrollingPage) canvas.style.touchAction = "pan-y pinch-zoom";
    this.control("closer").onclick = () => this.zoomBy(2);
    this.control("further").onclick = () => this.zoomBy(0.5);
    this.control("whole").onclick = () => this.reset();
    this.showPictures = this.control("pictures");
    this.showPictures.onchange = () => this.movedByUser();
    this.control("colour").onchange = ({ target }) => {
      this.colourBy(target.value, null);
      this.movedByUser();
    };
  }

  // With `only`, the shapes of other colours fade, as do those that a filter leaves out.
  colourBy(colouring, only) {
    if (!Object.hasOwn(this.data.colourings, colouring)) [colouring, only] = ["group", null];
    const legend = this.root.querySelector(".legend");
    if (colouring !== this.colouring) legend.open = true;
    Object.assign(this, { colouring, only });
    this.control("colour").value = colouring;
    const { numbers, names } = this.data.colourings[colouring];
    const distinct = [...new Set(numbers)];
    const packed = packedColours([...distinct.map(colourOf), FADED]);
    const colours = new Map(distinct.map((number, i) => [number, packed[i]]));
    const { allowed } = this.data;
    this.isLit = Uint8Array.from(numbers, (number, i) => (only ?? number) === number && (allowed?.[i] ?? 1));
    this.colours = Int32Array.from(numbers, (number, i) => (this.isLit[i] ? colours.get(number) : packed.at(-1)));
    // Faded dots are drawn first, so that they hide no others.
    const points = Int32Array.from(numbers.keys());
    this.order = Int32Array.from([0, 1].flatMap((lit) => [...points.filter((i) => this.isLit[i] === lit)]));
    this.titleOf = names ? (number) => names[number] : this.groupTitle;
    fillLegend(legend, numbers, this.titleOf, only, (number) => {
      this.colourBy(colouring, number);
      this.movedByUser();
    });
    this.moved();
  }

  // Rings the chosen shape and those like it. With `follow`, it also brings that shape into view.
  mark(chosenKey, similarKeys, follow) {
    const chosen = this.data.keys.indexOf(chosenKey);
    this.marked = { chosen, similar: similarKeys.map((key) => this.data.keys.indexOf(key)) };
    if (follow && chosen >= 0 && this.zoom > 1 && !this.visible.includes(chosen)) {
      this.centre = [this.data.x[chosen], this.data.y[chosen]];
      this.movedByUser();
    } else this.moved();
  }

  reset() {
    Object.assign(this, { zoom: 1, centre: [MIDDLE, MIDDLE] });
    this.movedByUser();
  }

  // Pixels a unit, across and down. The axes mean nothing, so each may stretch a little to fill the view.
  get scale() {
    const sizes = [this.canvas.clientWidth, this.canvas.clientHeight];
    const fits = this.spans.map((span, axis) => Math.max(sizes[axis] - 2 * PADDING, 1) / Math.max(span, 1));
    return fits.map((fit) => this.zoom * Math.min(fit, MAX_STRETCH * Math.min(...fits)));
  }

  // The place (dx, dy) pixels from the middle stays where it is.
  zoomBy(factor, dx = 0, dy = 0) {
    const before = this.scale;
    this.zoom = limited(this.zoom * factor);
    this.centre = [dx, dy].map(
      (offset, axis) => this.centre[axis] + offset / before[axis] - offset / this.scale[axis],
    );
    this.movedByUser();
  }

  movedByUser() {
    this.moved();
    clearTimeout(this.reporting);
    this.reporting = setTimeout(() => this.changed?.(), SETTLE_MS);
  }

  // New pictures are asked for only once the map is at rest.
  moved() {
    this.hover(-1);
    this.redraw();
    clearTimeout(this.settling);
    this.settling = setTimeout(() => {
      this.project();
      this.placePictures(this.visible);
      this.redraw();
    }, SETTLE_MS);
  }

  project() {
    const { x, y, room, data, order } = this;
    const [across, down] = this.scale;
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const [left, top] = [width / 2 - this.centre[0] * across, height / 2 - this.centre[1] * down];
    let count = 0;
    for (let turn = 0; turn < order.length; turn++) {
      const i = order[turn];
      x[i] = left + data.x[i] * across;
      y[i] = top + data.y[i] * down;
      if (x[i] >= 0 && y[i] >= 0 && x[i] < width && y[i] < height) room[count++] = i;
    }
    this.visible = room.subarray(0, count);
  }

  // Pictures that are already up keep their places, so that the map does not flicker.
  placePictures(candidates) {
    const before = this.pictures;
    this.pictures = new Map();
    if (!this.showPictures.checked) return;
    const [columns, lines] = [this.canvas.clientWidth, this.canvas.clientHeight].map((n) =>
      Math.ceil(n / CELL),
    );
    const taken = new Uint8Array(columns * lines);
    const reach = SPACING / CELL;
    const place = (point) => {
      const column = Math.floor(this.x[point] / CELL);
      const line = Math.floor(this.y[point] / CELL);
      if (column < 0 || column >= columns || taken[line * columns + column] !== 0) return;
      const src = this.isLit[point] && this.pictureOf(point);
      if (!src) return;
      this.pictures.set(point, before.get(point) ?? sticker(src, this.redraw));
      for (let near = Math.max(0, line - reach); near < Math.min(lines, line + reach); near++) {
        const half = Math.round(Math.sqrt(reach ** 2 - (near - line) ** 2));
        taken.fill(
          1,
          near * columns + Math.max(0, column - half),
          near * columns + Math.min(columns, column + half),
        );
      }
    };
    if (this.marked.chosen >= 0) place(this.marked.chosen);
    for (const point of before.keys()) place(point);
    candidates.forEach(place);
  }

  draw() {
    if (!this.image || !this.canvas.clientWidth) return;
    const { context, x, y } = this;
    this.project();
    this.placePictures([]);
    const radius = Math.min(4, Math.max(0.9, 150 / Math.sqrt(this.visible.length)));
    paintDots(this.image, this, radius);
    context.putImageData(this.image, 0, 0);
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    const ring = (point, size, fill) => {
      context.beginPath();
      context.arc(x[point], y[point], size, 0, 2 * Math.PI);
      if (fill) context.fill();
      context.stroke();
    };
    const paste = (point, image) => {
      if (image) context.drawImage(image, x[point] - STICKER / 2, y[point] - STICKER / 2, STICKER, STICKER);
    };
    for (const [point, image] of this.pictures) paste(point, image);
    Object.assign(context, { strokeStyle: "#2457d6", fillStyle: "#fff", lineWidth: 1.5 });
    for (const point of this.marked.similar) ring(point, radius + 3);
    const { chosen } = this.marked;
    if (chosen < 0) return;
    context.lineWidth = 2.5;
    ring(chosen, this.pictures.has(chosen) ? PICTURE * 0.62 : radius + 5, this.pictures.has(chosen));
    paste(chosen, this.pictures.get(chosen));
  }

  pointAt({ offsetX, offsetY }) {
    const nearest = (points, reach) => {
      let [best, least] = [-1, reach ** 2];
      for (const point of points) {
        const square = (this.x[point] - offsetX) ** 2 + (this.y[point] - offsetY) ** 2;
        if (square < least) [best, least] = [point, square];
      }
      return best;
    };
    const pictured = nearest(this.pictures.keys(), PICTURE * 0.42);
    return pictured >= 0 ? pictured : nearest(this.visible, 12);
  }

  async hover(point) {
    if (point === this.hovered) return;
    this.hovered = point;
    this.tooltip.hidden = true;
    this.canvas.classList.toggle("pointing", point >= 0);
    if (point < 0) return;
    // A pointer that only passes over a shape asks the server for nothing.
    await new Promise((resolve) => setTimeout(resolve, 40));
    const name = point === this.hovered && (await this.nameOf(point));
    if (point !== this.hovered) return;
    const [src, number] = [this.pictureOf(point), this.data.colourings[this.colouring].numbers[point]];
    this.tooltip.replaceChildren(
      src ? element("img", { src, alt: "" }) : "",
      element("strong", {}, name),
      number < 0 ? "" : element("span", {}, swatch(number), this.titleOf(number)),
    );
    this.tooltip.hidden = false;
    const beside = (at, size, limit) => `${Math.max(0, at + 20 + size < limit ? at + 20 : at - 20 - size)}px`;
    this.tooltip.style.left = beside(this.x[point], this.tooltip.offsetWidth, this.canvas.clientWidth);
    this.tooltip.style.top = beside(this.y[point], this.tooltip.offsetHeight, this.canvas.clientHeight);
  }
}
