// All the groups, one group's members, and shapes found by name.

import { link, onlyView } from "./address.js";
import { ask, collection, newestOnly } from "./api.js";
import { byId, counted, element, swatch } from "./dom.js";
import { endless, thumbnail, tile } from "./tiles.js";

const GROUPS_AT_ONCE = 24;
const askNewest = newestOnly();

const commonestLabel = (group) => group.label != null && `${Math.round(100 * group.share)}% ${group.label}`;

const heading = (title, ...notes) =>
  element(
    "header",
    { className: "heading" },
    element("h2", { className: "clipped" }, ...title),
    element("p", { className: "soft" }, notes.filter(Boolean).join(" · ")),
  );

function groupCard(group) {
  const open = link({ group: group.number });
  const header = element(
    "header",
    {},
    element("h3", {}, swatch(group.number), `Group ${group.number}`),
    element("span", { className: "soft" }, counted(group.size, "shape")),
    element("span", { className: "label soft clipped" }, commonestLabel(group)),
  );
  return element(
    "a",
    { className: "gallery card", ...open },
    header,
    element("div", { className: "strip" }, ...group.examples.map(thumbnail)),
  );
}

export function showGroups() {
  if (byId("groups").childElementCount) return;
  const { groups } = collection;
  byId("groups").append(
    heading(
      [counted(groups.length, "group")],
      collection.regrouped ? "From groups.csv" : "From training",
      "the largest first",
      "each from its most typical shape to an unusual one",
    ),
    endless("galleries", (start) => groups.slice(start, start + GROUPS_AT_ONCE).map(groupCard)),
  );
}

async function showShapes(filter, header) {
  const first = await askNewest("shapes", filter);
  const page = async (start) => {
    if (start >= first.total) return [];
    return (start ? await ask("shapes", { ...filter, start }) : first).shapes.map((shape) => tile(shape));
  };
  byId("shapes").replaceChildren(...header(first.total), endless("tiles", page));
  byId("shapes").scrollTop = 0;
}

export function showGroup(number) {
  const group = collection.groups.find((group) => group.number === number);
  return showShapes({ group: number }, (total) => [
    element("a", { className: "back", ...link(onlyView("groups")) }, "← All groups"),
    heading(
      [swatch(number), `Group ${number}`],
      counted(total, "shape"),
      group && commonestLabel(group),
      "the most typical first",
    ),
  ]);
}

export const showNamed = (name) =>
  showShapes({ name }, (total) => [heading([`Names with “${name}”`], counted(total, "shape"))]);
