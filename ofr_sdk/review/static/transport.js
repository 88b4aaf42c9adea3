// Moving through the film: stepping, playing, scrubbing, and going to a frame.

import "./pointer.js";
import { get } from "./api.js";
import { $, clamp, toast } from "./dom.js";
import { onKey } from "./keys.js";
import { currentShot, state, update, watch } from "./store.js";
import { show } from "./viewer.js";

const LONG_STEP = 10;
let playing = null;  // a token for the present run

function goTo(frame) {
  update({ frame: clamp(frame, state.film.first, state.film.stop - 1), preview: false });
}

function pause() {
  playing = null;
  $("#play").textContent = "Play";
}

function step(frames) {
  pause();
  goTo(state.frame + frames);
}

/** Loop the current shot. No frame is skipped, so a slow disk plays slowly. */
async function play() {
  const run = playing = {}, period = 1000 / state.film.rate;
  $("#play").textContent = "Pause";
  for (let due = performance.now(); playing === run;) {
    const { first, last } = currentShot();
    goTo(state.frame < last.index ? state.frame + 1 : first.index);
    await show();
    if (!$("#picture-problem").hidden) pause();
    due = Math.max(due + period, performance.now());
    await new Promise((resume) => setTimeout(resume, due - performance.now()));
  }
}

function showPlace() {
  const { first, last } = currentShot();
  Object.assign($("#scrub"), { min: first.index, max: last.index, value: state.frame });
}

$("#play").onclick = () => playing ? pause() : play();
$("#back").onclick = () => step(-1);
$("#forward").onclick = () => step(1);
$("#scrub").oninput = ({ target }) => step(target.value - state.frame);
$("#frame").onfocus = ({ target }) => {
  pause();
  target.select();
};
$("#frame").onblur = show;
$("#frame").onkeydown = async ({ key, target }) => {
  if (key !== "Enter") return;
  try {
    goTo((await get("find", { text: target.value })).index);
    target.blur();
  } catch (error) {
    toast(error);
  }
};
onKey("shots", "Shift+ArrowLeft", () => step(-LONG_STEP));
onKey("shots", "Shift+ArrowRight", () => step(LONG_STEP));
onKey("shots", "G", () => $("#frame").focus());

watch(["frame", "decisions"], showPlace);
watch(["tab"], pause);
watch(["preview"], () => state.preview && pause());
