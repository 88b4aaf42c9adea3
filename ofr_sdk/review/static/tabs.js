// Switching between the two views. This is imported first, so that a view is visible, and has a
// size, by the time that its own code hears of the change.

import { $ } from "./dom.js";
import { state, update, watch } from "./store.js";

for (const tab of ["repairs", "shots"]) {
  const button = $(`#show-${tab}`);
  button.onclick = () => state.film && update({ tab });
  watch(["tab"], () => {
    $(`#${tab}`).hidden = state.tab !== tab;
    button.ariaPressed = state.tab === tab;
  });
}
