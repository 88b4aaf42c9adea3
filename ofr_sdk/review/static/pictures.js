// Fetching the viewer's pictures, and keeping the latest.

import { cached, get, request } from "./api.js";
import { state } from "./store.js";

const PICTURES_KEPT = 96, FACTS_KEPT = 1000;  // a picture is about the size of the screen

const picture = cached(PICTURES_KEPT, async (path, query) =>
  createImageBitmap(await (await request(path, query)).blob()));
const facts = cached(FACTS_KEPT, (frame, version) => get(`frames/${frame}`, { version }));

/**
 * A frame's number, timecode and repairs, with `pictures`: a bitmap for each of `views`, which are
 * "before", "after", "difference" or "mask". Each shows the box `part`, `shrink` times smaller.
 * For a preview, the result's `preview` is the revision of the decisions that it shows.
 */
export async function fetchFrame(frame, { views, part, shrink }, preview) {
  const { log, version, revision } = state;
  const queryFor = (view) =>
    ({ part, shrink, log, ...(preview && view !== "before" ? { preview, revision } : { version }) });
  const [about, ...bitmaps] = await Promise.all([
    facts(frame, version),
    ...views.map((view) => picture(`frames/${frame}/${view}`, queryFor(view))),
  ]);
  const pictures = Object.fromEntries(views.map((view, at) => [view, bitmaps[at]]));
  return { ...about, pictures, part, preview: preview && revision };
}
