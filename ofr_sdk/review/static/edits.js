// Sending decisions, one at a time and in order, and undoing this tab's own.

import { post } from "./api.js";
import { $, toast } from "./dom.js";
import { refresh, state, watch } from "./store.js";

const history = [];
let latest = Promise.resolve();
let waiting = 0, outcome = "";

/** Run `send` after all earlier ones. Resolves to whether it worked. */
export function inTurn(send) {
  waiting += 1;
  show();
  return latest = latest.then(async () => {
    let worked = true;
    try {
      await send();
    } catch (error) {
      worked = false;
      toast(error);
    }
    await refresh();
    waiting -= 1;
    outcome = worked ? "Saved" : "Not saved";
    show();
    return worked;
  });
}

/**
 * Save a decision. `name` says what it is, for when it is undone, and `revisit` then shows it.
 * Resolves to whether it was saved.
 */
export function decide(path, body, { name, revisit, query }) {
  return inTurn(async () => {
    const { undo } = await post(path, body, query);
    if (Object.keys(undo).length) history.push({ undo, name, revisit });
  });
}

function undoLast() {
  return inTurn(async () => {
    const last = history.at(-1);
    if (!last) return;
    try {
      await post("undo", last.undo);
    } finally {
      if (!state.trouble) history.pop();  // one that is refused must not block those before it
    }
    toast(`Undone: ${last.name}`);
    last.revisit?.();
  });
}

function show() {
  $("#saved").textContent = waiting ? "Saving…" : outcome;
  $("#undo").disabled = !history.length && !waiting;
}

$("#undo").onclick = undoLast;
addEventListener("beforeunload", (event) => waiting && event.preventDefault());
watch(["decisions"], () => $("#saved").title = state.decisions.file);
show();
