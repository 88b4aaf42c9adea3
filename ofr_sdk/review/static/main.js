// The page's entry: its header, its problems, and starting to listen to the server.

import "./tabs.js";
import "./applying.js";
import "./regions.js";
import "./repairs.js";
import "./shots.js";
import "./timeline.js";
import "./transport.js";
import { $, counted, element } from "./dom.js";
import { onKey } from "./keys.js";
import { poll, state, update, watch } from "./store.js";

function showFilm() {
  const { name, first, stop, width, height, rate, engine, notes, pixel_shape } = state.film;
  document.title = `${name}: review`;
  $("h1").textContent = $("h1").title = name;
  $("#facts").textContent = [
    counted(stop - first, "frame"), `${width}×${height}`, `${+rate.toFixed(3)} fps`, engine,
  ].join(" · ");
  $("#notes").replaceChildren(...notes.map((note) => element("li", {}, note)));
  $("#notes-title").hidden = !notes.length;
  document.body.style.setProperty("--pixel-shape", pixel_shape);
  document.body.style.setProperty("--frame-shape", pixel_shape * width / height);
  if (!state.tab) update({ tab: state.film.repairs ? "repairs" : "shots" });
}

function showProblem() {
  const failed = state.applying?.phase === "failed" &&
    `The decisions were not applied: ${state.applying.error}`;
  const problem = state.trouble || state.decisions?.problem || failed || "";
  if ($("#problem").textContent !== problem) $("#problem").textContent = problem;
  $("#problem").hidden = !problem;
}

$("#help").onclick = () => $("#keys").showModal();
onKey(null, "L", () => update({ log: !state.log }));
onKey(null, "Ctrl+Z", () => $("#undo").click());
onKey("shots", "Escape", () => state.film.repairs ? update({ tab: "repairs" }) : false);

watch(["film"], showFilm);
watch(["trouble", "decisions", "applying"], showProblem);
poll();
