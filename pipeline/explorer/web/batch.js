// Several dropped files: a verdict for each, one after another.

import { choosing, link } from "./address.js";
import { byId, counted, element, fill } from "./dom.js";
import { askAbout } from "./files.js";
import { heading, thumbnail } from "./tiles.js";
import { verdictLine } from "./verdicts.js";

let batch = [];
let turn = 0;

export function setBatch(files) {
  batch = files;
}

export const batchStamp = () => batch[0]?.token;

export async function showBatch({ where }) {
  const mine = ++turn;
  const rows = batch.map(({ token, path }) =>
    element(
      "a",
      { className: "file-row card", ...link(choosing({ file: token })) },
      element("strong", {}, path),
      element("span", { className: "soft" }, "Waiting…"),
    ),
  );
  const note = batch.length ? "Choose one to see its matches" : "Drop files or a folder anywhere on this page";
  fill(byId("files"), heading(counted(batch.length, "file"), note), ...rows);
  for (const [index, { token }] of batch.entries()) {
    const answer = rows[index].lastChild;
    try {
      const found = await askAbout({ file: token }, "similar", { where });
      Object.assign(answer, { textContent: verdictLine(found, { where }), className: `verdict ${found.verdict}` });
      if (found.verdict !== "none") rows[index].append(thumbnail(found.matches[0].key));
    } catch (error) {
      Object.assign(answer, { textContent: error.message, className: "stale" });
    }
    if (mine !== turn) return;
  }
}
