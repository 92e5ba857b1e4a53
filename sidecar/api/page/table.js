// Ranks as rows: those that need attention, and those that a search found.
import { detailOf } from "./asking.js";
import { $, html, say, show } from "./dom.js";
import { TILES_UP_TO, cells } from "./grid.js";
import { duration, words } from "./wording.js";

const ROWS_PER_STATE = 10;
const HEADINGS = ["Rank", "State", "For", "Host", "Address", "Node", "Detail"];

function peerRow(peer) {
  const { rank, state, state_seconds: seconds, host, address, node } = peer;
  const rest = [seconds === null ? null : duration(seconds), host, address, node, detailOf(peer)];
  return html("tr", {},
    html("td", {}, `${rank}`), html("td", { "data-state": state }, words(state)),
    ...rest.map((text) => (text ? html("td", {}, text) : html("td", { class: "none" }, "–"))));
}

function drawRows(id, peers) {
  const table = $(id).parentElement;
  table.hidden = !peers.length;
  show(table.createTHead(), [html("tr", {}, ...HEADINGS.map((heading) => html("th", {}, heading)))]);
  show($(id), peers.map(peerRow));
}

// One of each detail first, then the rest.
function sample(peers) {
  const first = new Map([...peers].reverse().map((peer) => [detailOf(peer), peer]));
  const repeats = (peer) => first.get(detailOf(peer)) !== peer;
  return [...peers].sort((a, b) => repeats(a) - repeats(b)).slice(0, ROWS_PER_STATE);
}

// A rank that failed comes first, and then the rarest trouble, which is the easiest to overlook.
export function drawAbsent({ size, states }) {
  const troubles = states.filter(([, [peer]]) => peer.trouble).reverse()
    .sort(([a], [b]) => (b === "failed") - (a === "failed"));
  const listed = troubles.flatMap(([, peers]) => (size > TILES_UP_TO ? sample(peers) : peers));
  const total = troubles.reduce((sum, [, peers]) => sum + peers.length, 0);
  $("absent").hidden = !listed.length;
  say("unlisted", listed.length < total ? `${listed.length} of ${total}; the grid has them all` : "");
  drawRows("rows", listed);
}

const MOST_FOUND = 16;
let searched = null; // the group
let found = [];

// Ranks as people and the summary write them: `#7`, `rank 1,337`, `ranks 2-5,9 and 12 more`.
// `1,337` is one rank if the group has it, and so is `2,000`. After `ranks`, each is a list.
function rangesIn(query, size) {
  let list = query.replace(/ and \d+ more$/, "").replaceAll("#", "").replace(/ *(?:[-–—]|\.\.|to) */g, "-");
  const ungrouped = (number) => (number.replace(",", "") < size || number.includes(",0") ? number.replace(",", "") : number);
  list = list.replace(/(?<![\d,])[1-9]\d?,\d{3}(?![\d,])/g, query.startsWith("ranks") ? (same) => same : ungrouped);
  const items = list.replace(/ranks?|and|[:=]/g, " ").split(/[\s,;]+/).filter(Boolean);
  if (!items.every((item) => /^\d+(-\d+)?$/.test(item))) return [];
  return items.map((item) => item.split("-").map(Number)).map((ends) => [Math.min(...ends), Math.max(...ends)]);
}

// A whole name beats part of one, or gpu-7 would be lost among gpu-70 to gpu-799.
function matching(peers, query) {
  const names = ({ host, node, address, state }) => [host, host.split(".")[0], node, address, state, words(state)]
    .filter(Boolean).map((name) => name.toLowerCase());
  const ranges = rangesIn(query, peers.length);
  const isListed = ({ rank }) => ranges.some(([first, last]) => rank >= first && rank <= last);
  const whole = peers.filter((peer) => isListed(peer) || names(peer).includes(query));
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
  const { find: query, toggles } = target.closest("[data-find]")?.dataset ?? {};
  if (query === undefined) return;
  $("search").value = toggles !== undefined && $("search").value === query ? "" : query;
  drawFound(searched);
  $("tally").scrollIntoView({ block: "nearest" });
});
