// Dots written straight into pixels: a canvas path for each of 100,000 would take seconds a frame.

import { element } from "./dom.js";

// CSS colours as the 32-bit values of a canvas's pixels.
export function packedColours(colours) {
  const context = element("canvas", { width: colours.length, height: 1 }).getContext("2d");
  colours.forEach((colour, i) => {
    context.fillStyle = colour;
    context.fillRect(i, 0, 1, 1);
  });
  return new Uint32Array(context.getImageData(0, 0, colours.length, 1).data.buffer);
}

// The pixels of a soft-edged disc: offsets in the image, and opacities out of 256.
function disc(radius, width) {
  const [offsets, opacities] = [[], []];
  const reach = Math.ceil(radius);
  for (let dy = -reach; dy <= reach; dy++) {
    for (let dx = -reach; dx <= reach; dx++) {
      const cover = Math.min(1, radius + 0.5 - Math.hypot(dx, dy));
      if (cover < 0.1) continue;
      offsets.push(dy * width + dx);
      opacities.push(Math.round(cover * 220));
    }
  }
  return { offsets: Int32Array.from(offsets), opacities: Int32Array.from(opacities), reach };
}

// Draws the points listed in `visible` on white; `x` and `y` are in CSS pixels.
export function paintDots(image, { x, y, colours, visible }, radius) {
  const { width, height } = image;
  const ratio = devicePixelRatio;
  const pixels = new Int32Array(image.data.buffer).fill(-1);
  const { offsets, opacities, reach } = disc(radius * ratio, width);
  for (let v = 0; v < visible.length; v++) {
    const i = visible[v];
    const column = (x[i] * ratio) | 0;
    const line = (y[i] * ratio) | 0;
    if (column < reach || line < reach || column >= width - reach || line >= height - reach) continue;
    const redBlue = colours[i] & 0xff00ff;
    const green = colours[i] & 0xff00;
    for (let k = 0; k < offsets.length; k++) {
      const at = line * width + column + offsets[k];
      const over = opacities[k];
      const under = pixels[at];
      pixels[at] =
        (((Math.imul(redBlue, over) + Math.imul(under & 0xff00ff, 256 - over)) >>> 8) & 0xff00ff) |
        (((green * over + (under & 0xff00) * (256 - over)) >>> 8) & 0xff00) |
        0xff000000;
    }
  }
}
