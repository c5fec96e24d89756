// Two shapes side by side, with the second's colours carried across the map to the first.

import { current, go } from "./address.js";
import { ask, newestOnly } from "./api.js";
import { byId, element } from "./dom.js";
import { measures } from "./naming.js";
import { Camera, Viewer } from "./viewer.js";

const askNewest = newestOnly(async () => {
  const [id, other] = await chosen();
  return ask("match", { id, other });
});
const camera = new Camera();
const fade = byId("fade");
const sides = [...document.querySelectorAll("#match figure")].map((figure, side) => {
  const [input, list] = [figure.querySelector("input"), figure.querySelector("datalist")];
  chooseByName(input, list, side ? "b" : "a");
  return { viewer: new Viewer(figure.querySelector(".viewer"), camera), input, facts: figure.querySelector("p") };
});
let shown = null;

async function chosen() {
  const { a, b } = current();
  const { shapes } = a && b ? {} : await ask("named");
  return [a ?? shapes[0].id, b ?? (shapes[1] ?? shapes[0]).id];
}

function chooseByName(input, list, key) {
  const askNames = newestOnly();
  const suggest = async (name) => {
    const { shapes } = await askNames("named", { name });
    list.replaceChildren(...shapes.map((shape) => element("option", { value: shape.id })));
  };
  input.onfocus = () => {
    input.value = ""; // A browser suggests only what holds the text.
    suggest("");
  };
  input.oninput = () => suggest(input.value);
  input.onchange = async () => {
    const name = input.value;
    if (!name) return;
    input.blur();
    const { shapes } = await ask("named", { name });
    if (!shapes.length) throw new Error(`No shape's name holds "${name}".`);
    go({ [key]: (shapes.find((shape) => shape.id === name) ?? shapes[0]).id });
  };
}

function paint() {
  if (!shown) return;
  sides[0].viewer.showColours(fade.checked ? shown.faded : shown.scenes[0].colours);
}

export async function showMatch() {
  byId("match").ariaBusy = true;
  byId("match-note").textContent = "Matching…";
  try {
    shown = await askNewest();
  } catch (error) {
    shown = null;
    sides.forEach(({ viewer }) => viewer.show(null));
    byId("match-note").textContent = error.message;
    return;
  } finally {
    byId("match").ariaBusy = false;
  }
  const sure = Math.round(100 * shown.sure);
  byId("match-note").textContent = `Like colours are matched points, ${sure}% of them with confidence.`;
  shown.scenes.forEach((scene, side) => {
    sides[side].viewer.show(scene);
    Object.assign(sides[side].input, { value: "", placeholder: scene.id });
    sides[side].facts.textContent = measures(scene).join(" · ");
  });
  paint();
}

fade.onchange = paint;
byId("swap").onclick = () => chosen().then(([a, b]) => go({ a: b, b: a }));
