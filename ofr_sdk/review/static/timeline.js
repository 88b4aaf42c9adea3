// The strip along the foot of the page: how much was repaired, the shots, and the regions.

import { $, blankContext, clamp, colour } from "./dom.js";
import { state, watch } from "./store.js";
import { lookAt } from "./viewer.js";

const REGIONS = 4, SHOTS = 7, GAP = 3;  // heights, in pixels
const canvas = $("#timeline");

function paint() {
  if (!state.film) return;
  const { first, stop, repaired_area: areas } = state.film, { shots, regions } = state.decisions;
  const context = blankContext(canvas), { clientWidth: width, clientHeight: height } = canvas;
  const xOf = (frame) => (frame - first) / (stop - first) * width;
  const bar = (style, { first, last }, top, tall, trim = 0) => {
    const wide = xOf(last.index + 1) - xOf(first.index);
    context.fillStyle = style;
    context.fillRect(xOf(first.index), top, Math.max(wide - (wide > 6 ? trim : 0), 1.5), tall);
  };

  const floor = height - SHOTS - GAP, room = floor - REGIONS - GAP, peak = Math.max(...areas) || 1;
  context.beginPath();
  areas.forEach((area, column) => {
    const tall = room * area / peak;
    context.rect(column / areas.length * width, floor - tall, width / areas.length, tall);
  });
  context.fillStyle = "#424242";
  context.fill();

  const toned = [["#666", shots], [colour("good"), shots.filter((shot) => shot.approved_by)],
    [colour("accent"), shots.filter((shot) => shot.changed)]];
  for (const [style, some] of toned) {
    for (const shot of some) bar(style, shot, height - SHOTS, SHOTS, 2);
  }
  for (const region of regions) bar(colour(region.entry.action), region, 0, REGIONS);
  context.fillStyle = colour("text");
  context.fillRect(clamp(xOf(state.frame + 0.5) - 1, 0, width - 2), 0, 2, height);
}

canvas.onpointerdown = canvas.onpointermove = (event) => {
  if (event.buttons !== 1 || !state.film) return;
  canvas.setPointerCapture(event.pointerId);
  const { first, stop } = state.film, share = event.offsetX / canvas.clientWidth;
  lookAt(clamp(first + Math.floor(share * (stop - first)), first, stop - 1));
};
new ResizeObserver(paint).observe(canvas);
watch(["film", "decisions", "frame"], paint);
