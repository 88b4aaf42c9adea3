// Fetching the viewer's pictures, and keeping the latest.

import { cached, get, request } from "./api.js";
import { state } from "./store.js";

const KEPT_BYTES = 400e6, FEWEST_KEPT = 8, FACTS_KEPT = 1000;
let bytesEach = 1;

const picture = cached(() => Math.max(KEPT_BYTES / bytesEach, FEWEST_KEPT), async (path, query) => {
  const bitmap = await createImageBitmap(await (await request(path, query)).blob());
  bytesEach = 4 * bitmap.width * bitmap.height;
  return bitmap;
});
const facts = cached(() => FACTS_KEPT, (frame, version) => get(`frames/${frame}`, { version }));

/**
 * A frame's number, timecode and repairs, with `pictures`: a bitmap for each of `views`, which are
 * "before", "after", "difference" or "mask". They are made `shrink` times smaller than the frame.
 * For a preview, the result's `preview` is the revision of the decisions that it shows.
 */
export async function fetchFrame(frame, views, shrink, preview) {
  const { log, version, revision } = state;
  const queryFor = (view) => preview && view !== "before"
    ? { shrink, log, preview, revision } : { shrink, log, version };
  const [about, ...bitmaps] = await Promise.all([
    facts(frame, version),
    ...views.map((view) => picture(`frames/${frame}/${view}`, queryFor(view))),
  ]);
  const pictures = Object.fromEntries(views.map((view, at) => [view, bitmaps[at]]));
  return { ...about, pictures, preview: preview && revision };
}
