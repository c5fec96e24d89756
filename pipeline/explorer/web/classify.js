// Classifying by pictures: label a few shapes, see the result, correct the least sure, and again.

import { current, link } from "./address.js";
import { newestOnly, record, refresh } from "./api.js";
import { byId, counted, element, fill } from "./dom.js";
import { Contrast } from "./naming.js";
import { thumbnail, tile } from "./tiles.js";

const [SUGGESTED, PAGE, MOST] = [24, 48, 1000];
const PILES = {
  suggested: ["Worth labelling", "Each stands for many others. Type its class, and press Enter for the next."],
  unsure: ["Least sure", "Correct the wrong ones. Enter in an empty field accepts the guess."],
  unlike: ["Unlike any labelled", "No labelled shape resembles these, so they may need a class of their own."],
  given: ["Labelled", "Change a label, or empty it to take it back."],
};
const [askClasses, askPile] = [newestOnly(), newestOnly()];
const saving = new Set();
const percent = (share) => `${Math.min(Math.round(100 * share), 99)}%`;
const pileOf = (address) => (address.class != null ? "class" : (address.pile ?? "suggested"));

export async function showClasses(address) {
  const { classes, given, unlike, expected } = await askClasses("classes");
  byId("class-summary").textContent = given
    ? `${counted(given, "label")} in ${classes.length} ${classes.length === 1 ? "class" : "classes"}. ` +
      (expected == null ? "Every shape has one." : `Expect about ${percent(expected)} of the other shapes to be right.`)
    : "Label a few shapes, and all the others are classified from them.";
  byId("classes-csv").hidden = !given;
  const counts = { unlike, given };
  const entry = (changes, isCurrent, ...children) =>
    element("a", { className: "row", ariaCurrent: isCurrent, ...link({ pile: null, class: null, ...changes }) }, ...children);
  const count = (text) => element("span", { className: "soft" }, text?.toLocaleString("en"));
  const piles = Object.entries(PILES).slice(0, given ? undefined : 1);
  fill(byId("piles"), ...piles.map(([pile, [title]]) => entry({ pile }, pile === pileOf(address), element("span", {}, title), count(counts[pile]))));
  const rows = classes.map(({ name, size, key }) =>
    entry({ class: name }, name === address.class, thumbnail(key), element("span", { className: "clipped", title: name }, name), count(size)),
  );
  fill(byId("classes"), ...rows);
  fill(byId("class-names"), ...classes.map(({ name }) => element("option", { value: name })));
}

export async function showPile(address, count = pileOf(address) === "suggested" ? SUGGESTED : PAGE) {
  const pile = pileOf(address);
  const [title, note] = PILES[pile] ?? [address.class, "The least sure first. Correct any that do not belong."];
  byId("pile-title").textContent = title;
  byId("pile-note").textContent = note;
  byId("cards").ariaBusy = true;
  await Promise.allSettled(saving);
  const { shapes, total } = await askPile("pile", { pile, name: address.class, count });
  const contrast = new Contrast(shapes);
  const none = element("p", { className: "soft" }, "There are none.");
  fill(byId("cards"), ...(shapes.length ? shapes.map((shape) => card(shape, contrast)) : [none]));
  byId("cards").ariaBusy = false;
  byId("more-cards").hidden = total <= count || count >= MOST;
  byId("more-cards").onclick = () => showPile(address, Math.min(2 * count, MOST));
}

// The cards stay as they are while the user works through them, so that none moves under the pointer.
function card(shape, contrast) {
  const input = element("input", { ariaLabel: `The class of ${shape.name}`, maxLength: 200, autocomplete: "off" });
  input.setAttribute("list", "class-names");
  let saved = (input.value = shape.status === "given" ? shape.class : "");
  const hasGuess = shape.class != null && !saved;
  input.placeholder = hasGuess ? shape.class : "Its class";
  const save = async () => {
    const label = input.value.trim();
    if (label === saved) return;
    const sent = record("labels", { labels: { [shape.id]: label } });
    const before = saved;
    saved = label;
    saving.add(sent);
    try {
      await sent;
      node.dataset.status = label ? "given" : "inferred";
    } catch (error) {
      input.value = saved = before;
      throw error;
    } finally {
      saving.delete(sent);
    }
    await refresh();
  };
  const accept = () => {
    if (hasGuess) input.value ||= shape.class;
    return save();
  };
  input.onchange = save;
  input.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    accept();
    (node.nextElementSibling?.querySelector("input") ?? byId("again")).focus();
  };
  const sureness = shape.status === "unlike" ? "unlike any label" : `${percent(shape.confidence)} sure`;
  const guess = element("button", { className: "small", tabIndex: -1, title: `Accept “${shape.class}”`, onclick: accept }, `Accept · ${sureness}`);
  const picture = tile(shape, contrast);
  picture.tabIndex = -1;
  const node = element("div", { className: "label-card card" }, picture, input, hasGuess && guess);
  node.dataset.status = shape.status ?? "inferred";
  return node;
}

byId("again").onclick = async () => {
  await showPile(current());
  byId("cards").querySelector("input")?.focus();
};
