// The words for what a search found.

import { element } from "./dom.js";
import { times } from "./naming.js";

// One plain line that answers "do we have this part?" for the search that an address names.
export function verdictLine({ matches, verdict }, { shape, where }) {
  if (!matches.length) return "No other shape qualifies.";
  // Graphs have no geometry to compare, so all but copies are ranked by descriptor alone.
  if (verdict === "none" && !matches[0].extents) return "No copy. These are the nearest by descriptor.";
  const found = matches.filter((match) => match.verdict === verdict);
  const { name, scale } = found[0];
  const none = where.length ? "No copy within the filter" : "No copy";
  const others = found.length > 1 ? `, and ${found.length < matches.length ? found.length - 1 : "several"} more` : "";
  return {
    copy: () => `${shape == null ? "You have this part" : "This part has a copy"}: ${name}${others}`,
    mirrored: () => `${none}, but ${name} is its mirror image.`,
    resized: () => `${none}, but ${name} is this shape at another size (${times(scale)}).`,
    similar: () => `${none}, but you have ${found.length > 1 ? "parts" : "a part"} of the same kind.`,
    none: () => `${none}, and nothing is close.`,
  }[verdict]();
}

export function verdictOf({ verdict, deviation, scale }) {
  const apart = `${(100 * deviation).toFixed(1)}% apart`;
  const text = {
    none: () => "not close",
    resized: () => `resized ${times(scale)}`,
    similar: () => `similar, ${apart}`,
  }[verdict]?.();
  const title = verdict === "none" ? "" : `${apart} once aligned and scaled; size ${times(scale)}`;
  return element("span", { className: `verdict ${verdict}`, title }, text ?? verdict);
}
