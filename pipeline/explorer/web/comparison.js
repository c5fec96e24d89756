// Two shapes that turn together, side by side or overlaid, each coloured by where it differs from the other.

import { amend, current } from "./address.js";
import { newestOnly } from "./api.js";
import { element, fill } from "./dom.js";
import { askAbout } from "./files.js";
import { overlaid } from "./meshes.js";
import { breakable, dimensions, gap, measures, times } from "./naming.js";
import { Camera, Viewer } from "./viewer.js";

function summary({ largest, share, coincide, mirrored, scale, sameSize }) {
  if (largest == null) return "Graphs have no surfaces to compare.";
  const isScaled = sameSize && Math.abs(scale - 1) > 0.001;
  const scaled = isScaled ? `With the second scaled ${times(scale)}, they` : "They";
  if (coincide) return `${scaled} are the same: the surfaces lie within ${gap(largest)} of each other.`;
  const extent = share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`;
  const differ = `${scaled} differ by up to ${gap(largest)}, over ${extent} of their surfaces.`;
  return mirrored ? `One is the other's mirror image. ${differ}` : differ;
}

export class Comparison {
  // `root` holds comparison.html.
  constructor(root) {
    const camera = new Camera();
    this.root = root;
    this.viewers = [...root.querySelectorAll(".viewer")].map((node) => new Viewer(node, camera));
    this.ask = newestOnly(askAbout);
    this.fitted = root.querySelector("[name=fitted]");
    this.fitted.onchange = () => amend({ fitted: this.fitted.checked });
    for (const button of root.querySelectorAll(".segments button")) {
      button.onclick = () => amend({ overlay: button.value || null });
    }
  }

  // Returns what the server found, or null if it refused.
  async show(subject, other) {
    const { root } = this;
    const fitted = current().fitted;
    const request = JSON.stringify([subject.shape, subject.file, subject.units, subject.version, other, fitted]);
    if (request !== this.request) {
      root.ariaBusy = true;
      root.querySelector(".summary").textContent = "Comparing…";
      this.request = request;
      this.answer = this.ask(subject, "comparison", { other, fitted }).catch((error) => ({ error }));
    }
    const found = await this.answer;
    root.ariaBusy = false;
    root.querySelector(".summary").textContent = found.error?.message ?? summary(found);
    this.draw(found);
    if (found.error) this.request = null;
    return found.error ? null : found;
  }

  draw(found) {
    const { root } = this;
    const { scenes = [], largest, coincide } = found;
    const isOverlaid = current().overlay != null && largest != null;
    root.classList.toggle("overlaid", isOverlaid);
    root.querySelector(".options").hidden = largest == null;
    for (const button of root.querySelectorAll(".segments button")) button.ariaPressed = !!button.value === isOverlaid;
    this.fitted.checked = found.sameSize;
    const shown = isOverlaid ? [overlaid(...scenes)] : scenes;
    this.viewers.forEach((viewer, side) => {
      // Switching between the two layouts keeps the angle that the user has found.
      const keepsAngle = found === this.drawn;
      viewer.show(shown[side] && { ...shown[side], seeThrough: true }, shown[side]?.worst, keepsAngle);
    });
    this.drawn = found;
    root.querySelectorAll(".caption").forEach((caption, side) => {
      const scene = scenes[side];
      if (!scene) return fill(caption);
      const key = element("span", { className: "key soft" }, "0", element("span", { className: "ramp" }), gap(largest ?? 0));
      fill(
        caption,
        element("strong", {}, ...breakable(scene.id ?? scene.name)),
        element("span", { className: "size" }, dimensions(scene) ?? measures(scene).join(" · ")),
        largest != null && !coincide && key,
      );
    });
  }
}
