// What is shown lives in the address, so that Back, reload and bookmarks work.

export const current = () => ({
  view: "map",
  ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
});

export function linkTo(changes) {
  const entries = Object.entries({ ...current(), ...changes }).filter(([, value]) => value != null);
  return `#${new URLSearchParams(entries)}`;
}

export function go(changes) {
  location.hash = linkTo(changes);
}

export const onlyView = (view) => ({ view, group: null, name: null, pair: null, a: null, b: null });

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
