// The server, the state of the run, and what to do when either refuses.

import { parameters } from "./address.js";
import { byId } from "./dom.js";

const POLL_MS = 2500;

export async function ask(path, values = {}, options = {}) {
  const response = await fetch(`api/${path}?${parameters(values)}`, options).catch(() => {
    throw new Error("The explorer's server does not answer. Is `shapecluster explore` still running?");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  const text = typeof detail === "string" ? detail : `The server answered ${response.status}.`;
  throw Object.assign(new Error(text), { status: response.status });
}

// Returns a function whose promise settles only if it has not been called again since.
export function newestOnly(asking = ask) {
  let turn = 0;
  return (...request) => {
    const mine = ++turn;
    return new Promise((resolve, reject) =>
      asking(...request).then(
        (answer) => mine === turn && resolve(answer),
        (error) => mine === turn && reject(error),
      ),
    );
  };
}

let hiding;

export function complain(message) {
  Object.assign(byId("complaint"), { textContent: message, hidden: false });
  clearTimeout(hiding);
  hiding = setTimeout(() => (byId("complaint").hidden = true), 10_000);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  complain(event.reason.message);
});

// The run as the page last heard of it. The window gets a `runchange` event whenever it is updated.
export const state = JSON.parse(byId("state").textContent);

let refreshing = Promise.resolve();

// One at a time, so that an older state never arrives after a newer one.
export function refresh() {
  const update = async () => {
    Object.assign(state, await ask("state"));
    dispatchEvent(new Event("runchange"));
  };
  return (refreshing = refreshing.then(update, update));
}

export async function followRun() {
  try {
    if (!document.hidden && JSON.stringify(await ask("stamps")) !== JSON.stringify(state.stamps)) await refresh();
  } catch {
    // The next thing that the user asks for will say what is wrong.
  }
  setTimeout(followRun, POLL_MS);
}

// Whose decisions these are. There are no accounts, so each browser remembers a name.
export function author() {
  localStorage.guest ??= `Guest ${Math.random().toString(36).slice(2, 6)}`;
  return localStorage.author?.trim() || localStorage.guest;
}

export function record(path, content) {
  const body = JSON.stringify({ by: author(), ...content });
  return ask(path, {}, { method: "POST", headers: { "Content-Type": "application/json" }, body });
}

export const pictureUrl = (key) => `api/picture?key=${key}&version=${state.version}`;

export const groupTitle = (number) => state.names[number] ?? `Group ${number}`;
