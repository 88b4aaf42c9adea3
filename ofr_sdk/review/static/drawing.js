// Drawing a shape in the viewer: a drag makes a box, and clicks make a polygon.

import * as camera from "./camera.js";
import { $, $$, colour } from "./dom.js";
import { onKey } from "./keys.js";
import { useTool } from "./pointer.js";
import { watch } from "./store.js";
import { overlays, paint } from "./viewer.js";

const NEAR = 6;  // screen pixels within which two points count as one

// `corners` and `hover` are in the frame's pixels; `pressed` is on the screen.
let drawing = null;

const placeOf = (point) => camera.withinFrame(camera.toFrame(point)).map(Math.round);
const near = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) < NEAR;

/** The corners of a region's box or polygon. */
export function cornersOf({ box, polygon }) {
  if (polygon) return polygon;
  const [x, y, w, h] = box;
  return [[x, y], [x + w, y], [x + w, y + h], [x, y + h]];
}

/** Paint a shape in its action's colour, with a dark edge so that it shows on any picture. */
export function outline(context, corners, action) {
  context.beginPath();
  for (const corner of corners) context.lineTo(...camera.toScreen(corner));
  context.closePath();
  for (const [style, width] of [["#0009", 3.5], [colour(action), 1.5]]) {
    Object.assign(context, { strokeStyle: style, lineWidth: width, lineJoin: "round" });
    context.stroke();
  }
}

export const drawnAction = () => drawing?.action;

/** Let the person draw. `finished` is given `{box}` or `{polygon}`, and the shape stays on show. */
export function startDrawing(action, finished) {
  drawing = { action, finished, corners: [], pressed: null, hover: null, shape: null };
  useTool({ down, move, up });
  showTool();
}

export function stopDrawing() {
  drawing = null;
  useTool(null);
  showTool();
}

function down(point) {
  drawing.pressed = point;
}

function move(point) {
  drawing.hover = placeOf(point);
}

function draggedBox() {
  const { pressed, hover, corners } = drawing;
  if (!pressed || !hover || corners.length) return null;
  const [x, y] = placeOf(pressed), w = Math.abs(hover[0] - x), h = Math.abs(hover[1] - y);
  return w && h ? { box: [Math.min(x, hover[0]), Math.min(y, hover[1]), w, h] } : null;
}

function up(point) {
  const { corners, pressed } = drawing;
  if (!pressed) return;
  move(point);
  const box = !near(pressed, point) && draggedBox();
  const again = [corners[0], corners.at(-1)].some((c) => c && near(camera.toScreen(c), point));
  drawing.pressed = null;
  if (box) finish(box);
  else if (again) closePolygon();
  else corners.push(drawing.hover);
  showTool();
}

function closePolygon() {
  if (!drawing) return false;
  if (drawing.corners.length > 2) finish({ polygon: drawing.corners });
}

function finish(shape) {
  drawing.shape = shape;
  useTool(null);
  drawing.finished(shape);
  showTool();
}

function showTool() {
  for (const button of $$("[data-draw]")) {
    button.ariaPressed = button.dataset.draw === drawing?.action;
  }
  $("#hint").textContent = !drawing || drawing.shape ? ""
    : drawing.corners.length ? "Click each corner. Enter finishes, and Backspace takes one back."
    : "Drag a box, or click the corners of a polygon. Esc cancels.";
  paint();
}

overlays.push((context) => {
  if (!drawing) return;
  const { corners, hover, action } = drawing, shape = drawing.shape ?? draggedBox();
  outline(context, shape ? cornersOf(shape) : [...corners, hover].filter(Boolean), action);
});
onKey("shots", "Enter", closePolygon);
onKey("shots", "Escape", () => drawing ? stopDrawing() : false);
onKey("shots", "Backspace", () => {
  drawing?.corners.pop();
  showTool();
});
watch(["tab"], stopDrawing);
