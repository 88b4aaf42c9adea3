// The list of shots, and the current one's strengths, cut and approval.

import { $, capital, counted, element, markRow, percent, row, tag, toast } from "./dom.js";
import { decide } from "./edits.js";
import { onKey } from "./keys.js";
import { currentShot, shotPlace, state, update, watch } from "./store.js";
import { lookAt } from "./viewer.js";

const NAME_KEY = "ofr-review-name";
const sliders = {};

const lengthOf = (shot) => shot.last.index - shot.first.index + 1;
const stateOf = (shot) =>
  shot.changed ? ["changed", "Changed"] : shot.approved_by ? ["approved", "Approved"] : [];

function showList() {
  if (state.tab !== "shots") return;
  const { shots } = state.decisions;
  $("#shot-list").replaceChildren(...shots.map((shot, place) =>
    row(place + 1, shot.first.timecode, tag(...stateOf(shot)),
      `${counted(lengthOf(shot), "frame")} from ${shot.first.number}`, () => goToShot(place))));
  const approved = shots.filter((shot) => shot.approved_by).length;
  $("#approvals").textContent = `${approved} of ${counted(shots.length, "shot")} approved`;
}

function goToShot(place) {
  const shot = state.decisions.shots[place];
  if (shot) lookAt(shot.first.index);
}

function makeSliders() {
  $("#strengths").replaceChildren(...Object.keys(state.film.strengths).map((name) => {
    const input = element("input", { type: "range", name, min: 0, max: 1, step: 0.05 });
    const output = element("output");
    input.oninput = () => output.value = percent(input.value);
    input.onchange = () => setStrengths({ [name]: +input.value }, `setting ${name}`);
    sliders[name] = input;
    return element("label", {}, capital(name), input, output);
  }));
}

function showShot() {
  if (state.tab !== "shots") return;
  const place = shotPlace(), shot = currentShot();
  markRow($("#shot-list"), place);
  $("#shot-title").textContent = `Shot ${place + 1}`;
  $("#shot-frames").textContent = `Frames ${shot.first.number} to ${shot.last.number}`;
  const [tone, text] = stateOf(shot);
  tag(tone, text, $("#shot-state"));
  for (const [name, input] of Object.entries(sliders)) {
    if (input.matches(":active")) continue;  // it is being dragged
    const value = input.value = shot.settings[name] ?? state.film.strengths[name];
    input.nextSibling.value = percent(value);
    input.parentNode.classList.toggle("own", name in shot.settings);
  }
  $("#reset").disabled = !Object.keys(sliders).some((name) => name in shot.settings);
  $("#preview").disabled = !shot.changed;
  $("#preview").ariaPressed = state.preview;
  $("#approve").disabled = shot.changed;
  $("#approve").textContent = shot.approved_by ? "Withdraw" : "Approve";
  $("#approve").classList.toggle("plain", Boolean(shot.approved_by));
  $("#approval").textContent = shot.changed ? "Apply the changes, then look at it and approve it."
    : shot.approved_by ? `Approved by ${shot.approved_by}` : "";
  $("#cut").disabled = state.frame === state.film.first;
  $("#cut").textContent = state.frame === shot.first.index && place
    ? "Join to the shot before" : "Cut before this frame";
  if (!shot.changed) update({ preview: false });
}

function setShot(values, name) {
  const { first, last } = currentShot(), { frame } = state;
  return decide("shot", { frames: [first.index, last.index + 1], values },
    { name: `${name} for shot ${shotPlace() + 1}`, revisit: () => lookAt(frame) });
}

async function setStrengths(values, name) {
  // A strength that is the job's own is not a decision.
  const own = Object.entries(values)
    .map(([key, value]) => [key, value === state.film.strengths[key] ? null : value]);
  if (await setShot(Object.fromEntries(own), name)) update({ preview: currentShot().changed });
  else showShot();
}

function approve() {
  if (currentShot().approved_by) return setShot({ approved_by: null }, "withdrawing approval");
  const name = $("#name").value.trim();
  if (!name) {
    toast("Type your name, then press Enter.");
    return $("#name").focus();
  }
  $("#name").blur();
  sessionStorage.setItem(NAME_KEY, name);
  setShot({ approved_by: name }, "approval");
  goToShot(shotPlace() + 1);
}

function toggleCut() {
  const { frame } = state, wanted = frame !== currentShot().first.index;
  decide("cut", { frame, wanted },
    { name: `${wanted ? "adding" : "removing"} a cut`, revisit: () => lookAt(frame) });
}

$("#name").value = sessionStorage.getItem(NAME_KEY) ?? "";
$("#name").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  event.stopPropagation();
  if (currentShot().approved_by) $("#name").blur();
  else $("#approve").click();
};
$("#approve").onclick = approve;
$("#cut").onclick = toggleCut;
$("#preview").onclick = () => update({ preview: !state.preview });
$("#reset").onclick = () => setStrengths(state.film.strengths, "resetting the strengths");
onKey("shots", "ArrowDown", () => goToShot(shotPlace() + 1));
onKey("shots", "ArrowUp", () => goToShot(shotPlace() - 1));
// Going down the list with this key must never withdraw an approval.
onKey("shots", "A", () => currentShot().approved_by ? goToShot(shotPlace() + 1) : false);

watch(["film"], makeSliders);
watch(["decisions", "tab"], showList);
watch(["decisions", "tab", "frame", "preview"], showShot);
