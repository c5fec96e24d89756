// A 3D view that turns. It shows a scene from the server: z is up, and all lies within radius 1.

import { element, followSize, onDrag, oncePerFrame, wheelZoom } from "./dom.js";
import { decoded, nearestHit } from "./meshes.js";
import { BALLS, FACES, FLAT, GHOST, useProgram } from "./shaders.js";

const STEEL = [0.62, 0.686, 0.78];
const INK = [0.13, 0.18, 0.27];
const ORANGE = [0.97, 0.45, 0.1];
const HOME = { yaw: -0.576, pitch: 0.524, zoom: 1 }; // as in the thumbnails
const ARROWS = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] };

// Viewers that share a camera turn together.
export class Camera extends EventTarget {
  constructor() {
    super();
    this.set(HOME);
  }

  set(values) {
    Object.assign(this, values);
    this.dispatchEvent(new Event("change"));
  }

  turnBy(dx, dy) {
    const pitch = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, this.pitch + dy / 110));
    this.set({ yaw: this.yaw + dx / 110, pitch });
  }

  get matrix() {
    const [cy, sy, cp, sp] = [
      Math.cos(this.yaw),
      Math.sin(this.yaw),
      Math.cos(this.pitch),
      Math.sin(this.pitch),
    ];
    return [cy, sy * sp, -sy * cp, -sy, cy * sp, -cy * cp, 0, cp, sp];
  }
}

// Set `onPick` to hear of clicks. It is given what `pointAt` returns.
export class Viewer {
  constructor(root, camera = new Camera()) {
    const title = "Drag to turn, scroll to zoom, double-click to reset";
    const canvas = element("canvas", { tabIndex: 0, title, ariaLabel: "3D view" });
    Object.assign(this, { canvas, camera, gl: canvas.getContext("webgl2"), buffers: {} });
    this.redraw = oncePerFrame(() => this.draw());
    if (!this.gl) {
      root.prepend(
        element("p", { className: "empty" }, "The 3D view needs WebGL, which is off in this browser."),
      );
      return;
    }
    root.prepend(canvas);
    this.uniforms = useProgram(this.gl);
    // A browser takes the context away when, for one, the machine sleeps.
    canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    canvas.addEventListener("webglcontextrestored", () => {
      Object.assign(this, { uniforms: useProgram(this.gl), buffers: {} });
      this.show(this.scene, this.points);
    });
    followSize(canvas, () => this.draw());
    camera.addEventListener("change", this.redraw);
    onDrag(
      canvas,
      (dx, dy) => camera.turnBy(dx, dy),
      (event) => this.onPick?.(this.pointAt(event)),
    );
    canvas.ondblclick = () => camera.set(HOME);
    canvas.onwheel = (event) => {
      event.preventDefault();
      camera.set({ zoom: Math.max(0.5, Math.min(20, camera.zoom * wheelZoom(event))) });
    };
    canvas.onkeydown = (event) => {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      camera.turnBy(...ARROWS[event.key]);
    };
  }

  show(scene, points = null, keepsAngle = false) {
    this.scene = scene;
    this.load("vertices", "ARRAY_BUFFER", scene?.vertices);
    this.load("faces", "ELEMENT_ARRAY_BUFFER", scene?.faces);
    this.load("edges", "ELEMENT_ARRAY_BUFFER", scene?.edges);
    this.showColours(scene?.colours);
    this.showPoints(points);
    if (!keepsAngle) this.camera.set(HOME);
  }

  // Pixels for each unit of the scene.
  get radius() {
    return 0.47 * Math.min(this.canvas.width, this.canvas.height) * this.camera.zoom;
  }

  // The surface under a pointer, as `{point, face}` in the scene's coordinates, or null.
  pointAt({ offsetX, offsetY }) {
    if (!this.scene) return null;
    const { clientWidth, clientHeight } = this.canvas;
    const unit = this.radius / devicePixelRatio;
    const [x, y] = [(offsetX - clientWidth / 2) / unit, (clientHeight / 2 - offsetY) / unit];
    return nearestHit(this.scene, this.camera.matrix, x, y);
  }

  // Three bytes for each vertex. In a scene with `seeThrough`, strong colours show through what hides them.
  showColours(colours) {
    this.load("colours", "ARRAY_BUFFER", colours);
    this.redraw();
  }

  // Marks points on the shape; those behind it show faintly.
  showPoints(points) {
    this.points = points;
    this.load("marks", "ARRAY_BUFFER", points);
    this.redraw();
  }

  load(name, target, data) {
    const { gl } = this;
    if (!gl) return;
    const bytes = decoded(data);
    const buffer = this.buffers[name]?.buffer ?? gl.createBuffer();
    gl.bindBuffer(gl[target], buffer);
    gl.bufferData(gl[target], bytes, gl.STATIC_DRAW);
    this.buffers[name] = { buffer, numbers: bytes.length / 4 };
  }

  draw() {
    const { gl, uniforms, canvas, camera, radius } = this;
    const { vertices, faces, edges, marks, colours } = this.buffers;
    if (!vertices) return;
    gl.viewport(0, 0, canvas.width, canvas.height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    for (const feature of [gl.DEPTH_TEST, gl.BLEND, gl.POLYGON_OFFSET_FILL]) gl.enable(feature);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
    // A subdivided mesh has slivers, whose offset would be so large that hidden edges showed through them.
    const isSubdivided = this.scene?.seeThrough;
    gl.polygonOffset(isSubdivided ? 0 : 1, 1);
    gl.depthFunc(gl.LEQUAL);
    gl.uniformMatrix3fv(uniforms.turn, false, camera.matrix);
    gl.uniform2f(uniforms.scale, (2 * radius) / canvas.width, (2 * radius) / canvas.height);

    const paint = (style, colour, opacity, positions, { indices, mode, size = 0, lift = 0 }) => {
      gl.uniform1i(uniforms.style, style);
      gl.uniform1f(uniforms.opacity, opacity);
      if (colour === STEEL && colours.numbers) {
        gl.bindBuffer(gl.ARRAY_BUFFER, colours.buffer);
        gl.enableVertexAttribArray(1);
        gl.vertexAttribPointer(1, 3, gl.UNSIGNED_BYTE, true, 0, 0);
      } else {
        gl.disableVertexAttribArray(1);
        gl.vertexAttrib3fv(1, colour);
      }
      gl.uniform1f(uniforms.pointSize, size * radius);
      gl.uniform1f(uniforms.lift, lift);
      gl.bindBuffer(gl.ARRAY_BUFFER, positions.buffer);
      gl.enableVertexAttribArray(0);
      gl.vertexAttribPointer(0, 3, gl.FLOAT, false, 0, 0);
      if (!indices) return gl.drawArrays(gl.POINTS, 0, positions.numbers / 3);
      gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, indices.buffer);
      gl.drawElements(mode, indices.numbers, gl.UNSIGNED_INT, 0);
    };
    if (faces.numbers) {
      paint(FACES, STEEL, 1, vertices, { indices: faces, mode: gl.TRIANGLES });
      paint(FLAT, INK, 0.6, vertices, { indices: edges, mode: gl.LINES, lift: isSubdivided ? 0.012 : 0.002 });
      if (this.scene.seeThrough) {
        gl.depthFunc(gl.GREATER);
        gl.depthMask(false);
        paint(GHOST, STEEL, 0.2, vertices, { indices: faces, mode: gl.TRIANGLES, lift: 0.01 });
        if (this.scene.hiddenEdges) paint(FLAT, INK, 0.13, vertices, { indices: edges, mode: gl.LINES, lift: 0.012 });
        gl.depthMask(true);
        gl.depthFunc(gl.LEQUAL);
      }
    } else {
      const size = Math.max(0.008, 1.7 / Math.sqrt(Math.max(vertices.numbers / 3, 1000)));
      paint(BALLS, STEEL, 1, vertices, { size: marks.numbers ? size / 2 : size });
      if (edges.numbers) paint(FLAT, INK, 0.6, vertices, { indices: edges, mode: gl.LINES });
    }
    if (!marks.numbers) return;
    const markColour = this.scene.seeThrough ? INK : ORANGE;
    paint(BALLS, markColour, 1, marks, { size: 0.04, lift: 0.03 });
    gl.depthFunc(gl.GREATER);
    paint(BALLS, markColour, 0.25, marks, { size: 0.03, lift: 0.03 });
  }
}
