// What the page knows, and telling its parts when that changes.

import { get } from "./api.js";

const POLL_MS = 1000, APPLYING_POLL_MS = 250;

export const state = {
  // From the server. `version` names the output, and `revision` the output with the decisions.
  version: "", revision: "", film: null, decisions: null, applying: null,
  trouble: null,   // why the server cannot be heard
  tab: null,       // "repairs" or "shots"
  frame: 0,        // counted from 0 in the source
  log: false,      // whether pictures are shown as log scans
  preview: false,  // whether the viewer's frame shows decisions that are not yet applied
};
const watchers = [];

/** Call `react` after any of these keys of the state has changed. */
export function watch(keys, react) {
  watchers.push({ keys, react });
}

export function update(values) {
  const changed = Object.keys(values).filter((key) => state[key] !== values[key]);
  Object.assign(state, values);
  for (const { keys, react } of watchers) {
    if (keys.some((key) => changed.includes(key))) react();
  }
}

/** The place in the list of shots of the one that holds a frame. */
export function shotPlace(frame = state.frame) {
  return state.decisions.shots.findIndex((shot) => frame <= shot.last.index);
}

export const currentShot = () => state.decisions.shots[shotPlace()];

let latest = Promise.resolve();

/** Learn what has changed on the server. Calls take turns, so no old answer follows a newer one. */
export function refresh() {
  return latest = latest.then(async () => {
    let news;
    try {
      news = await get("state", { version: state.version, revision: state.revision });
    } catch (error) {
      return update({ trouble: error.message });
    }
    const { film } = news;
    if (film && !state.film) news.log = film.log;
    if (film && !(state.frame >= film.first && state.frame < film.stop)) news.frame = film.first;
    update({ ...news, trouble: null });
  }).catch(reportError);
}

/** Keep up with other tabs, and with the progress of applying. */
export async function poll() {
  await refresh();
  setTimeout(poll, state.applying?.phase === "running" ? APPLYING_POLL_MS : POLL_MS);
}
