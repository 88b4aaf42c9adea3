// The keyboard. A key presses the visible button whose data-key names it, unless `onKey` has it.

import { $, $$ } from "./dom.js";
import { state } from "./store.js";

const REPEATING = new Set(["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "+", "=", "-"]);
const bindings = [];

/** Have `act` answer a key, such as "G" or "Shift+ArrowLeft". It may return false to pass. */
export function onKey(tab, name, act) {
  bindings.push({ tab, name, act });
}

function nameOf({ key, ctrlKey, metaKey, shiftKey }) {
  const plain = key === " " ? "Space" : key.length === 1 ? key.toUpperCase() : key;
  return (ctrlKey || metaKey ? "Ctrl+" : "") + (shiftKey && key.length > 1 ? "Shift+" : "") + plain;
}

/** Whether the focused control has a use of its own for this key. */
function isControls({ target }, name) {
  if (target.matches("input[type=range]")) return name.startsWith("Arrow");
  if (target.matches("button, a")) return name === "Enter" || name === "Space";
  return target.matches("input, select");
}

addEventListener("keydown", (event) => {
  if (!event.key || event.altKey || !state.film || $("dialog[open]")) return;
  const name = nameOf(event);
  if (name === "Escape" && event.target.matches("input, select")) return event.target.blur();
  if (isControls(event, name)) return;
  // A key that is held down must not decide repair after repair.
  if (event.repeat && !REPEATING.has(name.replace("Shift+", ""))) return;
  const bound = bindings.filter((one) => one.name === name && (one.tab ?? state.tab) === state.tab);
  if (bound.some(({ act }) => act() !== false)) return event.preventDefault();
  const button = $$("[data-key]")
    .find((one) => one.dataset.key.split(" ").includes(name) && one.offsetParent);
  if (button) {
    event.preventDefault();
    button.click();
  }
});

// A control that was used with the mouse hands the keys back.
addEventListener("click", ({ target, detail }) => {
  if (detail) target.closest("button, a, input[type=range]")?.blur();
});
