// Which part of the frame the viewer shows. "Screen" places are CSS pixels within its canvas.

import { $, clamp } from "./dom.js";
import { state } from "./store.js";

const MOST_SCALE = 64, MARGIN = 8, GRID = 128;
const canvas = $("#stage canvas");

let chosen = null;  // screen pixels to a line of the frame; null fits the whole frame
let centre = [0, 0];

function fitScale() {
  const { width, height, pixel_shape } = state.film;
  return Math.max(Math.min((canvas.clientWidth - MARGIN) / (width * pixel_shape),
    (canvas.clientHeight - MARGIN) / height), 0.01);
}

export const isFitted = () => chosen === null;
export const scale = () => chosen ?? fitScale();

/** From the frame's pixels to the screen. */
export function matrix() {
  const { width, height, pixel_shape } = state.film;
  const [x, y] = isFitted() ? [width / 2, height / 2] : centre;
  return new DOMMatrix().translate(canvas.clientWidth / 2, canvas.clientHeight / 2)
    .scale(scale() * pixel_shape, scale()).translate(-x, -y);
}

function mapped(by, [x, y]) {
  const point = by.transformPoint({ x, y });
  return [point.x, point.y];
}

export const toScreen = (place) => mapped(matrix(), place);
export const toFrame = (point) => mapped(matrix().inverse(), point);
export const withinFrame = ([x, y]) =>
  [clamp(x, 0, state.film.width), clamp(y, 0, state.film.height)];
const middle = () => [canvas.clientWidth / 2, canvas.clientHeight / 2];

/** A box that holds the visible part of the frame. It stays the same through a small pan. */
export function visiblePart() {
  const [near, far] = [[0, 0], [canvas.clientWidth, canvas.clientHeight]].map(toFrame);
  const [left, top] = withinFrame(near.map((at) => Math.floor(at / GRID) * GRID));
  const [right, bottom] = withinFrame(far.map((at) => Math.ceil(at / GRID) * GRID));
  return [left, top, right - left, bottom - top];
}

/** Bring a place in the frame to a point on the screen. */
export function hold(place, point) {
  if (isFitted()) return;
  const [x, y] = toFrame(point);
  centre = withinFrame([centre[0] + place[0] - x, centre[1] + place[1] - y]);
}

/** Change the scale, keeping still what is under `point`. */
export function zoomTo(wanted, point = middle()) {
  const place = toFrame(point);
  const fits = Math.min(fitScale(), 1 / devicePixelRatio);
  chosen = wanted < fits ? null : Math.min(wanted, MOST_SCALE);
  hold(place, point);
}

/** Show a box closely, with room around it. */
export function frameBox([x, y, w, h]) {
  const wanted = Math.min(canvas.clientWidth / w, canvas.clientHeight / h) / 5;
  chosen = wanted > fitScale() ? Math.min(wanted, 4 * fitScale()) : null;
  centre = [x + w / 2, y + h / 2];
}
