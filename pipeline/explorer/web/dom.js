// Small helpers that both pages use. Text only ever enters a page through `element`, as text.

const TYPING_MS = 150;

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

export const byId = (id) => document.getElementById(id);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Replaces a node's children, leaving out null and false as `element` does.
export const fill = (node, ...children) => node.replaceChildren(...element("div", {}, ...children).childNodes);

// Runs `actions[key]` for a plain key that is pressed while `root` is shown, unless the user is typing.
export function onKeys(root, actions) {
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox]), select");
    if (root.hidden || isTyping || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

// Calls `act` with the field's text, or null if it is empty, once the user pauses.
export function onTyping(field, act) {
  let waiting;
  field.oninput = () => {
    clearTimeout(waiting);
    waiting = setTimeout(() => act(field.value.trim() || null), TYPING_MS);
  };
}

// Hues a golden angle apart, so that any run of numbers gets colours that differ.
export function colourOf(number) {
  if (number < 0) return "#aab2bf";
  return `oklch(${[0.66, 0.76, 0.57][number % 3]} 0.15 ${(255 + number * 137.508) % 360})`;
}

export function swatch(number) {
  const dot = element("span", { className: "swatch" });
  dot.style.background = colourOf(number);
  return dot;
}

// Returns a function that asks for `draw`, which then runs once in the next frame.
export function oncePerFrame(draw) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
}

// Keeps a canvas as sharp as the screen.
export function followSize(canvas, resized) {
  new ResizeObserver(() => {
    if (!canvas.clientWidth || !canvas.clientHeight) return;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    resized();
  }).observe(canvas);
}

// Calls `drag(dx, dy)` while the pointer is down, and `click(event)` if it then hardly moved.
export function onDrag(target, drag, click = () => {}) {
  let last = null;
  let travelled = 0;
  target.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    target.setPointerCapture(event.pointerId);
    [last, travelled] = [event, 0];
  });
  target.addEventListener("pointermove", (event) => {
    if (event.pointerId !== last?.pointerId) return;
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    [last, travelled] = [event, travelled + Math.hypot(dx, dy)];
    drag(dx, dy);
  });
  target.addEventListener("pointerup", (event) => last && travelled < 4 && click(event));
  target.addEventListener("lostpointercapture", () => (last = null));
}

export const wheelZoom = (event) => Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002));
