// The filters, which narrow the map, the lists, the sets and every search alike.

import { current, go } from "./address.js";
import { ask, state } from "./api.js";
import { byId, element, fill } from "./dom.js";

const input = byId("where");

export function showFilters({ where }) {
  const chips = where.map((condition) => {
    const onclick = () => go({ where: where.filter((other) => other !== condition), first: null, member: null });
    return element("button", { className: "chip", title: "Remove this filter", onclick }, condition);
  });
  fill(byId("filters"), ...chips);
  fill(byId("conditions"), ...state.conditions.map((value) => element("option", { value })));
}

// A condition that the server refuses stays in the field, to be mended.
async function add() {
  const condition = input.value.trim();
  if (!condition) return;
  await ask("named", { where: condition, start: state.count });
  input.value = "";
  go({ where: [...new Set([...current().where, condition])], first: null, member: null });
}

input.onkeydown = ({ key }) => {
  if (key === "Enter") add();
};
input.oninput = ({ inputType }) => {
  const isPicked = !inputType || inputType === "insertReplacementText";
  if (isPicked && state.conditions.includes(input.value) && !/[=<]$/.test(input.value)) add();
};
