// The list of sets of duplicates, with its filters. review.js shows the one that is open.

import { amend, current, link, parameters } from "./address.js";
import { ask, newestOnly, state } from "./api.js";
import { byId, counted, element, fill, onTyping } from "./dom.js";
import { Contrast, dimensions, gap, times } from "./naming.js";
import { endless, thumbnail } from "./tiles.js";

export const KINDS = {
  copy: { tab: "Copies", title: "true copies", option: "" },
  near: { tab: "Near", title: "near-duplicates", option: "--tolerance 0.3%" },
  mirrored: { tab: "Mirrored", title: "mirror images", option: "--mirrored" },
  resized: { tab: "Other sizes", title: "sizes of one shape", option: "--scaled" },
};
const askNewest = newestOnly();
let open = null;

export const listing = ({ kind, status, sort, text, where }) => ({ kind, status, sort, text, where });

export const opening = (address) => ({ first: null, member: null, fitted: null, ...address });

export function badge({ status, owner }) {
  const text = { decided: "Decided", changed: "Changed since", open: owner && "Begun" }[status];
  return text ? element("span", { className: `badge ${status}` }, text) : null;
}

function setRow(set) {
  const contrast = new Contrast(set.shapes);
  const difference = {
    near: () => `up to ${gap(set.deviation)} apart`,
    resized: () => times(set.sizeRatio),
  }[set.address.kind]?.();
  const facts = [dimensions(set.shapes[0]), difference].filter(Boolean).join(" · ");
  const names = set.shapes.map((shape) => element("span", {}, contrast.folder(shape), contrast.name(shape)));
  const rest = set.size - names.length;
  const text = element(
    "span",
    {},
    element(
      "span",
      { className: "measures" },
      element("strong", {}, counted(set.size, "part")),
      contrast.home && element("span", { className: "soft clipped" }, `in ${contrast.home}`),
      badge(set),
    ),
    ...names,
    rest > 0 && element("span", { className: "soft" }, `and ${rest.toLocaleString("en")} more`),
    element("span", { className: "soft" }, facts),
  );
  const node = element("a", { className: "row", ...link(opening(set.address)) }, thumbnail(set.shapes[0].key), text);
  node.dataset.address = JSON.stringify(set.address);
  node.ariaCurrent = node.dataset.address === open;
  return node;
}

export function markOpenSet(address) {
  open = JSON.stringify(address);
  for (const row of byId("sets").querySelectorAll(".row")) {
    row.ariaCurrent = row.dataset.address === open;
    if (row.dataset.address === open) row.scrollIntoView({ block: "nearest" });
  }
}

// Says why a list is empty, with the command that looks for this kind as well as for the others.
function nothingListed(kind, options, isNarrowed) {
  const stated = options.tolerance && options.tolerance !== "auto" && `--tolerance '${options.tolerance}'`;
  const given = { copy: true, near: stated, mirrored: options.mirrored, resized: options.scaled };
  const { title } = KINDS[kind];
  if (given[kind]) return [element("p", {}, isNarrowed ? "No set meets these filters." : `There are no ${title}.`)];
  // A stated tolerance at every size would compare most pairs, so the two are not offered together.
  const kept = [kind !== "resized" && stated, options.mirrored && "--mirrored", kind !== "near" && options.scaled && "--scaled"];
  const words = [...kept, KINDS[kind].option];
  const command = ["shapecluster duplicates", state.run, ...words].filter(Boolean).join(" ");
  return [element("p", {}, `To look for ${title}, run`), element("code", {}, command)];
}

export async function showSets(address) {
  const filter = listing(address);
  const first = await askNewest("sets", filter);
  byId("not-searched").hidden = first.options != null;
  byId("copies").hidden = first.options == null;
  if (first.options == null) return;
  const tabs = Object.entries(KINDS).map(([kind, { tab }]) =>
    element(
      "a",
      { ariaCurrent: kind === first.kind, ...link(opening({ kind })) },
      element("strong", {}, first.counts[kind].sets.toLocaleString("en")),
      tab,
    ),
  );
  fill(byId("kinds"), ...tabs);
  const { sets, decided } = first.counts[first.kind];
  byId("progress").textContent = `${decided.toLocaleString("en")} of ${counted(sets, "set")} decided`;
  for (const format of ["html", "csv"]) byId(`export-${format}`).href = `api/decisions.${format}?${parameters(filter)}`;
  for (const [name, usual] of Object.entries({ status: "all", sort: "count", text: "" })) {
    if (document.activeElement !== byId(`set-${name}`)) byId(`set-${name}`).value = address[name] ?? usual;
  }
  // After a decision, the list comes back as long as it was, and stays where it was scrolled to.
  const list = byId("sets");
  const isSame = list.dataset.filter === JSON.stringify(filter);
  const [known, top] = isSame ? [list.querySelectorAll(".row").length, list.scrollTop] : [0, 0];
  while (first.sets.length < Math.min(known, first.total)) {
    const { sets } = await askNewest("sets", { ...filter, start: first.sets.length });
    if (!sets.length) break;
    first.sets.push(...sets);
  }
  list.dataset.filter = JSON.stringify(filter);
  const page = async (start) =>
    start >= first.total ? [] : (start ? await ask("sets", { ...filter, start }) : first).sets.map(setRow);
  const isNarrowed = address.text || address.status || address.where.length;
  const empty = element("div", { className: "hint soft" }, ...nothingListed(first.kind, first.options, isNarrowed));
  fill(list, first.total ? endless("", page) : empty);
  requestAnimationFrame(() => (list.scrollTop = top));
}

for (const name of ["status", "sort"]) {
  byId(`set-${name}`).onchange = ({ target }) => {
    amend(opening({ [name]: target.selectedIndex ? target.value : null, kind: current().kind }));
    target.blur(); // The arrow keys then step through the sets.
  };
}
onTyping(byId("set-text"), (text) => amend(opening({ text })));
