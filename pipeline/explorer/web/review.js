// One set of duplicates: its parts, where they differ, and the decision on them.

import { amend, choosing, current, go, link, onlyView } from "./address.js";
import { ask, author, complain, record, refresh, state } from "./api.js";
import { Comparison } from "./comparison.js";
import { byId, element, fill, onKeys } from "./dom.js";
import { KINDS, badge, listing, markOpenSet, opening } from "./duplicates.js";
import { Contrast, copyablePath, dimensions, gap, staleNote, times } from "./naming.js";
import { thumbnail } from "./tiles.js";

const MEMBERS_AT_ONCE = 50;
const comparison = new Comparison(document.querySelector("#review .comparison"));
let [set, compared, pinnedList, mostMembers] = [null, null, null, MEMBERS_AT_ONCE];
let pending = Promise.resolve();
let shown = Promise.resolve(); // The latest showing of a set. Each waits for the one before.

export function showReview() {
  return (shown = shown.catch(() => {}).then(() => showSet(current())));
}

// Keys may be pressed faster than the server answers. Each must act on the set that the one before led to.
function inTurn(action) {
  pending = pending.then(() => shown).then(() => set && action()).catch((error) => complain(error.message));
}

async function showSet(address) {
  // A set that was opened as the first of its list stays open, though others' decisions reorder that list.
  const list = JSON.stringify(listing(address));
  const stays = address.first == null && list === pinnedList && set;
  const { first, member, kind } = { ...(stays && set.address), ...address };
  pinnedList = address.first == null ? list : null;
  const holding = (member) => ask("set", { ...listing(address), kind, first, member, members: mostMembers });
  set = (await holding(member)) ?? (stays ? await holding(null) : null);
  byId("review").hidden = !set;
  byId("no-set").hidden = !!set || first == null;
  markOpenSet(set?.address);
  if (!set) return;
  compared = set.members.slice(1).find(({ id }) => id === member) ?? set.members[1];
  fill(byId("set-title"), `${set.size.toLocaleString("en")} ${KINDS[set.address.kind].title}`, badge(set));
  byId("set-position").textContent = set.position ? `${set.position.toLocaleString("en")} of ${set.total.toLocaleString("en")}` : "";
  byId("previous-set").disabled = !set.previous;
  byId("next-set").disabled = !set.next;
  byId("clear").hidden = set.owner == null;
  byId("more-members").hidden = set.members.length === set.size;
  const contrast = new Contrast(set.members);
  fill(byId("members"), ...set.members.map((shape, index) => memberRow(shape, index, contrast)));
  const warning = "A part has joined this set, left it or been revised since the decision. Decide again.";
  fill(byId("history"), set.status === "changed" && element("li", { className: "stale" }, warning), ...set.history.map(historyLine));
  comparison.show({ shape: set.members[0].id, version: state.stamps.edition }, compared.id);
}

function historyLine({ by, at, keep, different }) {
  const said = [keep.length && `keep ${keep[0]}`, different.length && `not the same: ${different.join(", ")}`];
  const when = new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return element("li", { className: "clipped" }, `${by}, ${when}: ${said.filter(Boolean).join("; ") || "took it back"}`);
}

function memberRow(shape, index, contrast) {
  const { kind } = set.address;
  const facts = [
    dimensions(shape),
    kind === "resized" && shape.scale && times(shape.scale),
    kind === "near" && shape.deviation != null && `${gap(shape.deviation)} from the first`,
    shape.standsFor && `stands for ${shape.standsFor.toLocaleString("en")} more`,
  ];
  const text = element(
    "span",
    {},
    element("a", { title: "Search by this part", ...link({ ...onlyView("map"), ...choosing({ shape: shape.id }) }) }, contrast.name(shape)),
    copyablePath(shape.path),
    element("span", { className: "measures" }, element("span", {}, facts.filter(Boolean).join(" · ")), contrast.attributes(shape, 8)),
    staleNote(shape),
  );
  const button = (action, title, isOn, undoing) =>
    element("button", { className: action, ariaPressed: isOn, onclick: () => inTurn(() => decide(isOn ? undoing : action, shape)) }, title);
  const choices = element(
    "span",
    { className: "choices" },
    button("keep", "Keep this one", shape.fate === "keep", set.status === "changed" ? "keep" : "clear"),
    button("different", "Not the same", shape.fate === "not the same", "same"),
  );
  const number = element("kbd", {}, index + 1);
  const row = element("div", { className: "row member", title: shape.id, ariaCurrent: shape === compared }, number, thumbnail(shape.key), text, choices);
  row.dataset.fate = shape.fate;
  row.onclick = ({ target }) => index && !target.closest("a, button") && amend({ member: shape.id });
  return row;
}

async function decide(action, target) {
  const { address, stamp, owner } = set;
  const overrule = owner != null && owner !== author();
  if (overrule && !confirm(`${owner} has decided on this set. Change that? Their decision stays in its history.`)) return;
  try {
    await record("decisions", { ...address, target: target.id, action, stamp, overrule });
  } finally {
    await refresh();
  }
}

function step(way) {
  if (!set[way]) return;
  mostMembers = MEMBERS_AT_ONCE;
  amend(opening(set[way]));
}

function stepMember(by) {
  const next = set.members[set.members.indexOf(compared) + by];
  if (next && next !== set.members[0]) amend({ member: next.id });
}

const keys = {
  j: () => step("next"),
  k: () => step("previous"),
  ArrowDown: () => step("next"),
  ArrowUp: () => step("previous"),
  ArrowRight: () => stepMember(1),
  ArrowLeft: () => stepMember(-1),
  x: () => decide(compared.fate === "not the same" ? "same" : "different", compared),
  u: () => set.owner != null && decide("clear", compared),
  o: () => amend({ overlay: current().overlay ? null : "on" }),
};
for (let number = 1; number <= 9; number++) {
  keys[number] = () => set.members[number - 1] && decide("keep", set.members[number - 1]);
}
onKeys(byId("duplicates"), Object.fromEntries(Object.entries(keys).map(([key, act]) => [key, () => inTurn(act)])));
byId("previous-set").onclick = () => inTurn(keys.k);
byId("next-set").onclick = () => inTurn(keys.j);
byId("clear").onclick = () => inTurn(keys.u);
byId("all-sets").onclick = () => go(opening({}));
byId("more-members").onclick = () => {
  mostMembers *= 4;
  showReview();
};
