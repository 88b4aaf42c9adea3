// The picture: which views of the frame to fetch, and painting them.

import * as camera from "./camera.js";
import { $, $$, blankContext, colour, percent } from "./dom.js";
import { fetchFrame } from "./pictures.js";
import { currentShot, state, update, watch } from "./store.js";

const PIXELS_FROM = 3;  // the scale from which each pixel is drawn as a square
const FETCH_AHEAD = 2;
const canvas = $("#stage canvas");

export const look = {
  view: "wipe",    // or "toggle", "difference" or "mask"
  side: "after",   // what "toggle" shows
  wipe: 0.5,       // as a share of the canvas's width
  boxes: false,
};
/** Functions that paint over the picture. Each is given the context, and the frame on show. */
export const overlays = [];

let shown = null, loading = null, stale = false;
let leavePreview = null;  // stops waiting for one, which may take seconds

const views = () => ["wipe", "toggle"].includes(look.view) ? ["before", "after"] : [look.view];

/** No more pixels are fetched than about as many as the screen shows. */
function wanted() {
  const across = camera.scale() * Math.max(state.film.pixel_shape, 1) * devicePixelRatio;
  const shrink = 2 ** Math.max(Math.floor(Math.log2(1.2 / across)), 0);
  return { views: views(), part: camera.visiblePart(), shrink };
}

/** Bring the picture up to date. Resolves when it is. While one loads, only the latest waits. */
export function show() {
  if (state.tab !== "shots") return Promise.resolve();
  if (shown?.index === state.frame) paint();
  if (!state.preview) leavePreview?.();
  stale = true;
  return loading ??= (async () => {
    while (stale) {
      stale = false;
      await load();
    }
    loading = null;
    fetchAhead();
  })();
}

async function load() {
  let problem = "";
  try {
    const fetched = fetchFrame(state.frame, wanted(), state.preview);
    const left = state.preview ? [new Promise((leave) => leavePreview = leave)] : [];
    const found = await Promise.race([fetched, ...left]);
    if (!found) return;
    shown = found;
  } catch (error) {
    problem = error.message;
  }
  $("#picture-problem").textContent = problem;
  $("#picture-problem").hidden = !problem;
  if (problem) return;
  paint();
  if (document.activeElement !== $("#frame")) $("#frame").value = shown.number;
  $("#timecode").textContent = shown.timecode;
  canvas.dataset.frame = shown.index;
}

async function fetchAhead() {
  const from = state.frame, stop = Math.min(from + 1 + FETCH_AHEAD, state.film.stop);
  for (let next = from + 1; next < stop && from === state.frame && !state.preview; next++) {
    await fetchFrame(next, wanted(), false).catch(() => {});  // told when its turn comes
  }
}

export function paint() {
  if (state.tab !== "shots") return;
  showControls();
  if (!shown || !views().every((view) => shown.pictures[view])) return;
  const context = blankContext(canvas), { clientWidth: width, clientHeight: height } = canvas;
  const draw = (view, from = 0, until = width) => {
    context.save();
    context.beginPath();
    context.rect(from, 0, until - from, height);
    context.clip();
    context.setTransform(context.getTransform().multiply(camera.matrix()));
    context.imageSmoothingEnabled = camera.scale() < PIXELS_FROM || camera.isFitted();
    context.drawImage(shown.pictures[view], ...shown.part);
    context.restore();
  };
  if (look.view === "wipe") {
    const at = Math.round(look.wipe * width);
    draw("before", 0, at);
    draw("after", at);
    context.fillStyle = colour("accent");
    context.fillRect(at - 0.5, 0, 1, height);
    context.beginPath();
    context.roundRect(at - 4, height / 2 - 16, 8, 32, 4);
    context.fill();
  } else {
    draw(look.view === "toggle" ? look.side : look.view);
  }
  if (look.boxes && !shown.preview) paintRepairs(context);
  for (const overlay of overlays) overlay(context, shown);
}

function paintRepairs(context) {
  const GAP = 3;
  for (const { box: [x, y, w, h], applied } of shown.repairs) {
    const [left, top] = camera.toScreen([x, y]), [right, bottom] = camera.toScreen([x + w, y + h]);
    context.strokeStyle = colour("accent");
    context.setLineDash(applied ? [] : [3, 3]);
    context.strokeRect(left - GAP, top - GAP, right - left + 2 * GAP, bottom - top + 2 * GAP);
  }
  context.setLineDash([]);
}

function showControls() {
  for (const button of $$("[data-view]")) button.ariaPressed = button.dataset.view === look.view;
  $("#boxes").ariaPressed = look.boxes;
  $("#boxes").hidden = !state.film.repairs;
  $("#log").ariaPressed = state.log;
  $("#zoom").textContent = camera.isFitted() ? "Fit" : percent(camera.scale() * devicePixelRatio);

  const { changed } = currentShot();
  const previewed = shown?.preview === state.revision && shown.index === state.frame;
  const after = state.preview ? (previewed ? "Preview" : "Making a preview…")
    : changed ? "Restored, without your changes" : "Restored";
  const masked = state.film.has_masks && !state.preview ? "the engine's mask" : "what changed";
  const [left, right] = {
    wipe: ["Scan", after],
    toggle: look.side === "before" ? ["Scan", ""] : ["", after],
    difference: ["Difference ×4: grey is unchanged", after],
    mask: [`Scan, with ${masked} in red`, changed ? after : ""],
  }[look.view];
  $("#left-label").textContent = left;
  $("#right-label").textContent = right;
  $("#right-label").classList.toggle("changed", changed);
}

/** Open the viewer on a frame, close up on a box if one is given. */
export function lookAt(frame, box) {
  update({ tab: "shots", frame, preview: false });
  if (box) {
    camera.frameBox(box);
    Object.assign(look, { view: "toggle", side: "before" });
  }
  show();
}

function zoom(scale) {
  camera.zoomTo(scale);
  show();
}

for (const button of $$("[data-view]")) {
  button.onclick = () => {
    const { view } = button.dataset, flips = view === "toggle" && look.view === view;
    look.side = flips && look.side === "before" ? "after" : "before";
    look.view = view;
    show();
  };
}
$("#boxes").onclick = () => {
  look.boxes = !look.boxes;
  paint();
};
$("#log").onclick = () => update({ log: !state.log });
// Steps land on powers of two of the screen's own pixels, where every pixel is drawn alike.
const octave = () => Math.log2(camera.scale() * devicePixelRatio);
$("#zoom-in").onclick = () => zoom(2 ** (Math.floor(octave() + 1e-6) + 1) / devicePixelRatio);
$("#zoom-out").onclick = () => zoom(2 ** (Math.ceil(octave() - 1e-6) - 1) / devicePixelRatio);
$("#zoom").onclick = () => zoom(camera.isFitted() ? 1 / devicePixelRatio : 0);

new ResizeObserver(show).observe(canvas);
watch(["tab", "frame", "log", "preview", "revision"], show);
