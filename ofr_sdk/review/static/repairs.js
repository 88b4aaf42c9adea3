// The list of repairs, most doubtful first, and giving a verdict on each.

import { get } from "./api.js";
import { fetchAhead, isShown, showCloseup } from "./closeup.js";
import { $, capital, clamp, element, markRow, percent, row, tag } from "./dom.js";
import { decide } from "./edits.js";
import { onKey } from "./keys.js";
import { state, update, watch } from "./store.js";
import { lookAt } from "./viewer.js";

const PAGE = 40;  // items that are fetched at a time
const NEAR_END = 10;
const VERDICTS = { accepted: "Accepted", rejected: "Rejected", marked: "To repair" };

const list = $("#repair-list");
let items = [], query = null;  // `query` names the list that `items` begins
let wanted = PAGE, rank = 0, loads = 0;

const nameOf = (item) => capital(item.kind) + (item.applied ? "" : ", left alone");

async function load() {
  if (state.film.repairs === null) {
    return showEmpty("This job's repairs are not listed",
      "Its record was written by an earlier release. You can still compare frames, mark regions " +
      "and approve under Shots. Applying any decision restores it again, and lists them.");
  }
  const asked = { version: state.version, only: $("#only").value }, turn = ++loads;
  const isNew = JSON.stringify(asked) !== JSON.stringify(query);
  if (isNew) {
    query = null;
    showEmpty("Ranking the repairs…", "");
  }
  let found;
  try {
    found = await get("repairs", { ...asked, count: wanted });
  } catch (error) {
    if (turn === loads && isNew) showEmpty("The repairs cannot be listed", error.message);
    return;
  }
  if (turn !== loads) return;
  [items, query] = [found, asked];
  if (!items.length) {
    return state.film.repairs ? showEmpty("None of this kind", "Choose another at the left.")
      : showEmpty("Nothing was repaired", "The engine found no dirt or scratches in this film.");
  }
  showList();
  select(isNew ? Math.max(nextUndecided(-1), 0) : rank);
}

function showEmpty(title, explanation) {
  items = [];
  list.replaceChildren();
  $("#tally").textContent = "";
  $("#no-repairs h2").textContent = title;
  $("#no-repairs p").textContent = explanation;
  $("#no-repairs").hidden = false;
  $("#repair").hidden = $("#context").hidden = true;
}

function showList() {
  list.replaceChildren(...items.map((item, place) => {
    const doubt = element("span", { className: "doubt", title: `Doubt ${percent(item.doubt)}` });
    doubt.style.setProperty("--doubt", item.doubt);
    const lasts = item.lasts > 1 ? ` · lasts ${item.lasts}` : "";
    return row(place + 1, nameOf(item),
      item.verdict ? tag(item.verdict, VERDICTS[item.verdict]) : doubt,
      `Frame ${item.frame.number}${lasts}`, () => select(place));
  }));
  const accepted = items.filter((item) => item.verdict === "accepted").length;
  const rejected = items.filter((item) => item.verdict).length - accepted;
  $("#tally").textContent = `${accepted} accepted, ${rejected} rejected`;
  $("#no-repairs").hidden = true;
  $("#repair").hidden = $("#context").hidden = false;
}

function select(place) {
  if (!items.length) return;
  rank = clamp(place, 0, items.length - 1);
  const item = items[rank];
  markRow(list, rank);
  $("#repair-title").textContent = nameOf(item);
  tag(item.verdict, VERDICTS[item.verdict], $("#repair-verdict"));
  $("#accept").textContent = item.applied ? "Accept the repair" : "Leave it alone";
  $("#reject").textContent = item.applied ? "Reject the repair" : "Repair it";
  $("#reject").className = item.applied ? "protect" : "repair";
  if (state.tab !== "repairs") return;
  update({ frame: item.frame.index });
  showCloseup(item, rank, query).then(() => fetchAhead(rank, items.length, query));
  if (rank >= items.length - NEAR_END) loadMore();
}

function loadMore() {
  if (items.length < wanted) return;  // either they are on their way, or there are no more
  wanted += PAGE;
  load();
}

const nextUndecided = (from) => items.findIndex((item, place) => place > from && !item.verdict);

function judge(accepted) {
  if (!items.length || !isShown(rank, query)) return;  // nothing is decided unseen
  const place = rank, item = items[place], asked = query;
  decide(`repairs/${place}`, { accepted }, {
    query,
    name: `${accepted ? "accepting" : "rejecting"} ${item.kind} in frame ${item.frame.number}`,
    revisit() {
      if (JSON.stringify(asked) !== JSON.stringify(query)) return;
      update({ tab: "repairs" });
      select(place);
    },
  });
  select(place + 1);
}

function showKinds() {
  const chosen = $("#only").value, kinds = state.film.kinds.map((kind) => [capital(kind), kind]);
  const choices = [["All", ""], ...kinds, ["Left alone", "left"]];
  $("#only").replaceChildren(...choices.map((choice) => new Option(...choice)));
  $("#only").value = choices.some(([, value]) => value === chosen) ? chosen : "";
  $("#only").hidden = !state.film.repairs;
}

$("#accept").onclick = () => judge(true);
$("#reject").onclick = () => judge(false);
$("#inspect").onclick = () => lookAt(items[rank].frame.index, items[rank].box);
$("#only").onchange = ({ target }) => {
  target.blur();
  wanted = PAGE;
  load();
};
list.onscroll = () => list.scrollHeight - list.scrollTop < 1.5 * list.clientHeight && loadMore();
onKey("repairs", "ArrowDown", () => select(rank + 1));
onKey("repairs", "ArrowUp", () => select(rank - 1));
onKey("repairs", "N", () => {
  const next = nextUndecided(rank);
  select(next < 0 ? items.length : next);
});

watch(["film"], showKinds);
watch(["revision"], load);
watch(["tab", "log"], () => select(rank));
