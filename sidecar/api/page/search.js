// Finds ranks by number, range, host, node, address or state.
import { $, say } from "./dom.js";
import { cells } from "./grid.js";
import { drawRows } from "./table.js";
import { words } from "./wording.js";

const MOST_FOUND = 16;
let searched = null; // the group
let found = [];

// A whole name beats part of one, or gpu-7 would be lost among gpu-70 to gpu-799.
function matching(peers, query) {
  const names = ({ host, node, address, state }) => [host, host.split(".")[0], node, address, state, words(state)]
    .filter(Boolean).map((name) => name.toLowerCase());
  const [, first, last = first] = query.match(/^(?:ranks? *)?(\d+)(?: *- *(\d+))?$/) ?? [];
  const whole = peers.filter((peer) => (peer.rank >= first && peer.rank <= last) || names(peer).includes(query));
  return whole.length ? whole : peers.filter((peer) => names(peer).some((name) => name.includes(query)));
}

function tally(count) {
  if (!count) return "No rank, host, node or address matches.";
  return count > MOST_FOUND ? `${count} ranks match; these are the first ${MOST_FOUND}.`
    : count > 1 ? `${count} ranks match.` : "1 rank matches.";
}

export function drawFound(group) {
  const query = $("search").value.trim().toLowerCase();
  searched = group;
  found = query ? matching(group.peers, query) : [];
  const ranks = new Set(found.map(({ rank }) => rank));
  cells.forEach((cell, rank) => cell.classList.toggle("found", ranks.has(rank)));
  $("grid").classList.toggle("searched", Boolean(query));
  say("tally", query && tally(found.length));
  drawRows("found", found.slice(0, MOST_FOUND));
}

$("search").addEventListener("input", () => drawFound(searched));
$("search").addEventListener("keydown", ({ key }) => key === "Enter" && cells[found[0]?.rank]?.focus());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === $("search")) return;
  event.preventDefault();
  $("search").focus();
  $("search").select();
});
addEventListener("click", ({ target }) => {
  const query = target.closest("[data-find]")?.dataset.find;
  if (query === undefined) return;
  $("search").value = $("search").value === query ? "" : query;
  drawFound(searched);
  $("tally").scrollIntoView({ block: "nearest" });
});
