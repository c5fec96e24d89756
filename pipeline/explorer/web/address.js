// What is shown lives in the address, so that Back, reload and bookmarks work. Shapes are named by id.

// The keys that belong to one view. The chosen shape, the filters and the map's position outlast a change of view.
const OF_VIEWS = ["group", "part", "name", "kind", "first", "member", "pile", "class", "a", "b", "with", "pick", "holder"];

export function current() {
  const given = new URLSearchParams(location.hash.slice(1));
  return { view: "map", ...Object.fromEntries(given), where: given.getAll("where") };
}

// A list gives its key several times, and null gives nothing.
export const parameters = (values) =>
  new URLSearchParams(
    Object.entries(values).flatMap(([key, value]) => [value ?? []].flat().map((one) => [key, one])),
  );

export const linkTo = (changes) => `#${parameters({ ...current(), ...changes })}`;

export function go(changes) {
  location.hash = linkTo(changes);
}

// For changes that Back should skip, such as zooming.
export function amend(changes) {
  history.replaceState(null, "", linkTo(changes));
  dispatchEvent(new Event("hashchange"));
}

export const onlyView = (view) => ({ ...Object.fromEntries(OF_VIEWS.map((key) => [key, null])), view });

// The changes that put a stored shape (`{shape}`) or a dropped file (`{file}`) into the panel, or nothing.
export const choosing = (subject) => ({
  ...{ shape: null, file: null, units: null, with: null, fitted: null, count: null, pick: null, holder: null },
  ...subject,
});

// Properties for a link that keeps whatever else is shown when it is followed.
export function link(changes) {
  return {
    href: linkTo(changes),
    onclick(event) {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      go(changes);
    },
  };
}
