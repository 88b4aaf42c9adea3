// The Apply button, and its progress.

import { post } from "./api.js";
import { $, counted, percent, toast } from "./dom.js";
import { inTurn } from "./edits.js";
import { onKey } from "./keys.js";
import { state, watch } from "./store.js";

const ENDINGS = {
  done: "Applied. The output now follows the decisions.",
  stopped: "Stopped. The output is as it was.",
};
let told = null;  // the last run whose end has been announced

function show() {
  const { phase, run, done, total } = state.applying;
  const { shots, unapplied, problem } = state.decisions;
  const running = phase === "running", changed = shots.filter((shot) => shot.changed).length;
  $("#apply").disabled = running || !unapplied || Boolean(problem);
  $("#apply").textContent =
    running ? (total && done < total ? `Applying, ${percent(done / total)}` : "Applying…")
    : changed ? `Apply to ${counted(changed, "shot")}`
    : unapplied ? "Apply to the record" : "Up to date";
  $("#progress").hidden = $("#stop").hidden = !running;
  $("#report").hidden = $("#help").hidden = running;
  if (total && done < total) $("#progress").value = done / total;
  else $("#progress").removeAttribute("value");

  told ??= running ? run - 1 : run;
  if (!running && run !== told) {
    told = run;
    if (ENDINGS[phase]) toast(ENDINGS[phase]);
  }
}

function apply(redo_all) {
  return inTurn(async () => {
    const { reason_to_redo: reason } = await post("apply", { redo_all });
    if (!reason) return;
    $("#redo-reason").textContent = reason;
    $("#redo").showModal();
  });
}

$("#apply").onclick = () => apply(false);
$("#redo-all").onclick = () => apply(true);
$("#stop").onclick = () => post("stop").catch(toast);
onKey(null, "Ctrl+Enter", () => $("#apply").click());
watch(["applying", "decisions"], show);
