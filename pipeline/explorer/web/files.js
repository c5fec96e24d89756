// The files that the user has dropped or chosen, and asking the server about a file or a stored shape.

import { ask, state } from "./api.js";

export const MOST_FILES = 200;
const files = new Map(); // by the token that stands for each in the address

export const fileOf = (token) => files.get(token);

// The content is copied at once, since a browser refuses to read a file that has been saved again.
function take(file, path) {
  const unreadable = new Error(`${path} cannot be read. It may be a folder, or still being saved: drop it again.`);
  const content =
    file.size > state.maxUploadMb * 2 ** 20
      ? Promise.reject(new Error(state.tooLarge))
      : file.arrayBuffer().then(
          (bytes) => new Blob([bytes]),
          () => Promise.reject(unreadable),
        );
  const taken = { token: Math.random().toString(36).slice(2), name: file.name, path, content, uploads: {} };
  files.set(taken.token, taken);
  return content.then(
    () => taken,
    () => taken, // The search reports the fault.
  );
}

async function* filesIn(entry) {
  if (entry.isFile) {
    const isShape = state.suffixes.some((suffix) => entry.name.toLowerCase().replace(/\.gz$/, "").endsWith(suffix));
    if (isShape && !entry.name.startsWith(".")) {
      yield [await new Promise((...settle) => entry.file(...settle)), entry.fullPath.slice(1)];
    }
    return;
  }
  const reader = entry.createReader();
  for (let some; (some = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    for (const inner of some) yield* filesIn(inner);
  }
}

// Takes files and folders' entries. Of a folder it takes the shape files, at any depth.
export async function takeFiles(given) {
  const found = [];
  for (const one of given) {
    for await (const pair of one instanceof File ? [[one, one.name]] : filesIn(one)) {
      if (found.push(pair) > MOST_FILES) {
        throw new Error(`That is over ${MOST_FILES} files. For so many, use \`shapecluster search\`.`);
      }
    }
  }
  if (!found.length) throw new Error("That folder holds no shape files.");
  const taken = [];
  for (const pair of found.sort(([, a], [, b]) => a.localeCompare(b))) taken.push(await take(...pair));
  return taken;
}

// Asks about the subject that an address names: `shape`, or `file` read in `units`.
export async function askAbout({ shape, file: token, units }, path, values = {}, isRetry = false) {
  if (shape != null) return ask(path, { id: shape, ...values });
  const file = files.get(token);
  if (!file) throw new Error("A dropped file is forgotten when the page is loaded again. Drop it once more.");
  const sent = (file.uploads[units] ??= file.content.then((body) =>
    ask("uploads", { name: file.name, units }, { method: "POST", body }),
  ));
  try {
    return await ask(path, { ...(await sent), ...values });
  } catch (error) {
    if (file.uploads[units] === sent) delete file.uploads[units];
    if (error.status !== 410 || isRetry) throw error;
    return askAbout({ file: token, units }, path, values, true);
  }
}
