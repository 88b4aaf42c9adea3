// The mouse in the viewer: wiping, panning and zooming, unless a tool has taken it.

import * as camera from "./camera.js";
import { $, clamp } from "./dom.js";
import { state } from "./store.js";
import { look, paint, show } from "./viewer.js";

const GRIP = 14;  // how near the wipe's line a drag takes hold of it
const WHEEL_OCTAVE = 300;
const canvas = $("#stage canvas");

let tool = null, drag = null;

/** Hand the left button to an object with `down`, `move` and `up`, or with null take it back. */
export function useTool(given) {
  tool = given;
  canvas.style.cursor = tool ? "crosshair" : "";
}

const pointOf = (event) => [event.offsetX, event.offsetY];
const wipes = ([x]) => look.view === "wipe" &&
  (camera.isFitted() || Math.abs(x - look.wipe * canvas.clientWidth) < GRIP);

canvas.onpointerdown = (event) => {
  const point = pointOf(event), place = camera.toFrame(point);
  canvas.setPointerCapture(event.pointerId);
  if (tool && !event.button) return tool.down(point);
  drag = wipes(point) && !event.button
    ? ([x]) => look.wipe = clamp(x / canvas.clientWidth, 0, 1)
    : (to) => camera.hold(place, to);
  canvas.onpointermove(event);
};

canvas.onpointermove = (event) => {
  const point = pointOf(event), [x, y] = camera.toFrame(point).map(Math.floor);
  const inside = x >= 0 && y >= 0 && x < state.film.width && y < state.film.height;
  $("#pointer").textContent = inside ? `${x}, ${y}` : "";
  if (!tool) canvas.style.cursor = wipes(point) ? "ew-resize" : camera.isFitted() ? "" : "grab";
  if (drag) drag(point);
  else tool?.move(point);
  if (drag) show();
  else if (tool) paint();
};

canvas.onpointerup = canvas.onpointercancel = (event) => {
  if (!drag) tool?.up(pointOf(event));
  drag = null;
  paint();
};
canvas.onpointerleave = () => $("#pointer").textContent = "";
canvas.oncontextmenu = (event) => event.preventDefault();

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  camera.zoomTo(camera.scale() * 2 ** (-event.deltaY / WHEEL_OCTAVE), pointOf(event));
  show();
}, { passive: false });
