// The server, and what to do when it refuses.

import { byId } from "./dom.js";

export async function ask(path, parameters = {}, options = {}) {
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, options).catch(() => {
    throw new Error("The explorer's server does not answer. Is `shapecluster explore` still running?");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The server answered ${response.status}.`);
}

// Returns an `ask` whose answer is dropped if it has been called again since.
export function newestOnly() {
  let turn = 0;
  return (...request) => {
    const mine = ++turn;
    return new Promise((resolve, reject) =>
      ask(...request).then(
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

export const collection = JSON.parse(byId("collection").textContent);

// Browsers keep pictures, and another run may be served at this address tomorrow.
export const pictureUrl = (row) => `api/shapes/${row}/picture?edition=${collection.edition}`;
