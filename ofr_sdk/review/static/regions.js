// Regions to protect or repair: showing a shot's, and adding, changing and deleting them.

import { get } from "./api.js";
import { $, $$, capital, element, tag } from "./dom.js";
import { cornersOf, drawnAction, outline, startDrawing, stopDrawing } from "./drawing.js";
import { decide } from "./edits.js";
import { currentShot, state, update, watch } from "./store.js";
import { lookAt, overlays } from "./viewer.js";

const dialog = $("#region-form"), form = dialog.querySelector("form");
let editing = null;  // the form's region as it was saved, if it was, and as it is now
let listed = null;

const regionsIn = (first, last) => state.decisions.regions
  .filter((region) => region.first.index <= last && first <= region.last.index);

function save(old, entry, verb) {
  const { action } = entry ?? old, { frame } = state;
  return decide("region", { old, new: entry },
    { name: `${verb} a region to ${action}`, revisit: () => lookAt(frame) });
}

function showList() {
  const shot = currentShot();
  if (shot === listed) return;
  listed = shot;
  const regions = regionsIn(shot.first.index, shot.last.index);
  $("#region-list").replaceChildren(...regions.map(({ entry, first, last }) => {
    const button = (text, act) => element("button", {
      onclick(event) {
        event.stopPropagation();
        act();
      },
    }, text);
    const frames = first.index === last.index ? first.number : `${first.number}–${last.number}`;
    return element("li", { onclick: () => lookAt(Math.max(first.index, shot.first.index)) },
      tag(entry.action, capital(entry.action)), element("span", {}, frames),
      button("Edit", () => openForm(entry, entry, first, last)),
      button("Delete", () => save(entry, null, "deleting")),
      element("span", { className: "quiet" }, entry.note ?? ""));
  }));
}

function openForm(old, entry, first, last) {
  editing = { old, entry };
  form.querySelector("h2").textContent = `${capital(entry.action)} this region`;
  form.querySelector("[role=alert]").textContent = "";
  form.note.value = entry.note ?? "";
  setFrames(first, last);
  dialog.showModal();
}

function setFrames(first, last) {
  form.first.value = first.number;
  form.last.value = last.number;
}

form.onsubmit = async (event) => {
  event.preventDefault();
  let ends;
  try {
    ends = await Promise.all(
      [form.first, form.last].map(({ value }) => get("find", { text: value })));
  } catch (error) {
    form.querySelector("[role=alert]").textContent = error.message;
    return;
  }
  if (!dialog.open) return;
  const [first, last] = ends.map(({ index }) => index).sort((a, b) => a - b);
  const { old, entry } = editing, note = form.note.value.trim() || undefined;
  dialog.close();
  const made = { ...entry, frames: [first, last + 1], note };
  if (await save(old, made, old ? "changing" : "drawing")) {
    update({ preview: currentShot().changed });
  }
};

$("#this-frame").onclick = async () => {
  const label = await get(`frames/${state.frame}`);
  setFrames(label, label);
  form.note.focus();
};
$("#whole-shot").onclick = () => {
  setFrames(currentShot().first, currentShot().last);
  form.note.focus();
};
$("#cancel-region").onclick = () => dialog.close();
dialog.onclose = stopDrawing;

for (const button of $$("[data-draw]")) {
  const action = button.dataset.draw;
  button.onclick = () => drawnAction() === action ? stopDrawing() : startDrawing(action, (shape) =>
    openForm(null, { action, ...shape }, currentShot().first, currentShot().last));
}
overlays.push((context, { index }) => {
  for (const { entry } of regionsIn(index, index)) outline(context, cornersOf(entry), entry.action);
});
watch(["decisions", "frame"], showList);
