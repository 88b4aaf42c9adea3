// One repair's crops, its place in the frame, and its facts.

import { cached, get } from "./api.js";
import { $, counted, element, percent, toast } from "./dom.js";
import { state } from "./store.js";

const KEPT = 60, AHEAD = 3;
const ADVICE = {
  dirt: "Dirt is in one frame only. If the same thing is in the frame before or after, even in " +
    "another place, it is probably picture: reject the repair, and it stays as it was scanned.",
  scratch: "A scratch keeps its place while the picture moves behind it. A rope or a post moves " +
    "with the picture: reject the repair, and it stays as it was scanned.",
  lasting: "A hair or a stain stays on the frame while the picture moves behind it. If this moves " +
    "with the picture, or belongs in the scene, reject the repair, and it stays as it was scanned.",
  marked: "This place was filled because a region or the matte marks it. If you reject the " +
    "repair, it stays as it was scanned.",
  spared: "This repair was rejected, or a region protects the place, so it is as it was scanned.",
  left: "This looked like damage, but the engine was not sure enough to touch it. If you repair " +
    "it, the place is filled from nearby frames or from its surroundings.",
};

const crops = cached(KEPT, (rank, query, log) => get(`repairs/${rank}`, { ...query, log }));
let asked = null, shown = null;

const keyOf = (rank, query) => JSON.stringify([rank, query, state.log]);
export const isShown = (rank, query) => shown === keyOf(rank, query);

/** Show the item of this rank in the list that `query` names. */
export async function showCloseup(item, rank, query) {
  const key = asked = keyOf(rank, query);
  showFacts(item);
  $("#crops").classList.toggle("waiting", shown !== key);
  let found;
  try {
    found = await crops(rank, query, state.log);
  } catch (error) {
    if (asked === key) toast(error);
    return;
  }
  if (asked !== key) return;
  const { style } = $("#crops .closeup"), [x, y, w, h] = found.window;
  style.setProperty("--sheet", `url(${found.sheet})`);
  [..."xywh"].forEach((name, at) => style.setProperty(`--${name}`, found.mark[at]));
  $("#locator img").src = found.whole;
  const across = (pixels) => `${100 * pixels / state.film.width}%`;
  const down = (pixels) => `${100 * pixels / state.film.height}%`;
  Object.assign($("#locator i").style,
    { left: across(x), top: down(y), width: across(w), height: down(h) });
  $("#crops").classList.remove("waiting");
  shown = key;
}

/** Fetch the next few crops, one by one, while the person looks at this one. */
export async function fetchAhead(rank, count, query) {
  for (let next = rank + 1; next < Math.min(rank + 1 + AHEAD, count); next++) {
    if (!isShown(rank, query)) return;
    await crops(next, query, state.log).catch(() => {});  // a failure is told when its turn comes
  }
}

function showFacts({ frame, box: [x, y, w, h], doubt, lasts, kind, applied, verdict }) {
  const facts = {
    Doubt: percent(doubt), Lasts: counted(lasts, "frame"), Size: `${w}×${h}`, Place: `${x}, ${y}`,
  };
  $("#repair-when").textContent = `Frame ${frame.number} · ${frame.timecode}`;
  $("#repair-facts").replaceChildren(...Object.entries(facts)
    .flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  $("#advice").textContent = applied ? ADVICE[kind] ?? ADVICE.lasting
    : verdict === "rejected" ? ADVICE.spared : ADVICE.left;
}
