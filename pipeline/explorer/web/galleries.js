// All the groups, one group's members, the outliers, and shapes found by name.

import { link, onlyView } from "./address.js";
import { ask, groupTitle, newestOnly, record, refresh, state } from "./api.js";
import { byId, counted, element, swatch } from "./dom.js";
import { endless, heading, thumbnail, tilesOf } from "./tiles.js";

const GROUPS_AT_ONCE = 24;
const askNewest = newestOnly();

function card(changes, title, size, note, examples) {
  const header = element(
    "header",
    {},
    element("h3", { className: "clipped" }, ...title),
    element("span", { className: "soft" }, counted(size, "shape")),
  );
  const strip = element("div", { className: "strip" }, ...examples.map(thumbnail));
  const footer = element("p", { className: "soft clipped" }, note);
  return element("a", { className: "gallery card", ...link(changes) }, header, strip, footer);
}

function groupCard(group) {
  const notes = [
    group.subgroups > 1 && counted(group.subgroups, "subgroup"),
    group.outliers && counted(group.outliers, "outlier"),
    group.label != null && `${Math.round(100 * group.share)}% ${group.label}`,
  ];
  const title = [swatch(group.number), groupTitle(group.number)];
  return card({ group: group.number }, title, group.size, notes.filter(Boolean).join(" · "), group.examples);
}

export async function showGroups({ where }) {
  const { groups, outliers } = await askNewest("groups", { where });
  const note = "Shapes that have no close neighbours";
  const odd = outliers.size && card({ part: "outliers" }, ["Outliers"], outliers.size, note, outliers.examples);
  byId("groups").replaceChildren(
    heading(counted(groups.length, "group"), "The largest first", "each from its most typical shape to an unusual one"),
    endless("galleries", (start) => groups.slice(start, start + GROUPS_AT_ONCE).map(groupCard)),
    odd ? element("div", { className: "galleries outliers" }, odd) : "",
  );
  if (odd) byId("groups").firstChild.append(element("a", { className: "accent", ...link({ part: "outliers" }) }, counted(outliers.size, "outlier")));
}

async function showShapes(path, filter, header) {
  const first = await askNewest(path, filter);
  const page = async (start) =>
    start >= first.total ? [] : tilesOf((start ? await ask(path, { ...filter, start }) : first).shapes);
  byId("shapes").replaceChildren(...header(first), endless("tiles", page));
  byId("shapes").scrollTop = 0;
}

function nameField(group) {
  const seen = state.names[group] ?? "";
  const input = element("input", { className: "group-name", value: seen, placeholder: `Group ${group}` });
  Object.assign(input, { maxLength: 200, ariaLabel: "The group's name", title: "Type to name this group" });
  input.onchange = () => record("names", { group, name: input.value, seen }).finally(refresh);
  return input;
}

function partLinks({ parts, size }, chosen) {
  const subgroups = parts.filter(({ part }) => part !== "outliers");
  const listed = parts.filter(({ part }) => part === "outliers" || subgroups.length > 1);
  const links = [{ part: null, size, examples: [] }, ...listed].map(({ part, size, examples }) =>
    element(
      "a",
      { className: "part card", ariaCurrent: part == chosen, ...link({ part }) },
      examples.length ? thumbnail(examples[0]) : null,
      element("strong", {}, part == null ? "All" : part === "outliers" ? "Outliers" : `Subgroup ${part}`),
      element("span", { className: "soft" }, size.toLocaleString("en")),
    ),
  );
  return listed.length ? element("nav", { className: "parts", ariaLabel: "Subgroups" }, ...links) : "";
}

export function showMembers({ group, part, where }) {
  const back = element("a", { className: "back", ...link(onlyView("groups")) }, "← All groups");
  return showShapes("members", { group, part, where }, (found) =>
    group == null
      ? [back, heading("Outliers", counted(found.total, "shape"), "with no close neighbours")]
      : [
          back,
          heading([swatch(+group), nameField(+group)], counted(found.total, "shape"), "the most typical first"),
          partLinks(found, part),
        ],
  );
}

export const showNamed = ({ name, where }) =>
  showShapes("named", { name, where }, ({ total }) => [heading(`“${name}”`, counted(total, "shape"))]);
