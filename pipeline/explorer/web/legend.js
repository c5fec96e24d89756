// The map's key. Many colours look alike, so choosing an entry shows its shapes alone.

import { element, swatch } from "./dom.js";

// `titleOf(number)` names a colour, and `choose(number)` is given null to show every shape again.
export function fillLegend(root, numbers, titleOf, chosen, choose) {
  const counts = new Map();
  for (const number of numbers) counts.set(number, (counts.get(number) ?? 0) + 1);
  const entries = [...counts].sort(([a], [b]) => (a < 0) - (b < 0) || a - b);
  const buttons = entries.map(([number, count]) =>
    element(
      "button",
      { ariaPressed: number === chosen, onclick: () => choose(number === chosen ? null : number) },
      swatch(number),
      element("span", { className: "clipped" }, number < 0 ? "Other or none" : titleOf(number)),
      element("span", { className: "soft" }, count.toLocaleString("en")),
    ),
  );
  const list = root.querySelector("div");
  const focused = [...list.children].indexOf(document.activeElement);
  list.replaceChildren(...buttons);
  buttons[focused]?.focus();
}
