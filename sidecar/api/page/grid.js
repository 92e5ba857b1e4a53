// A cell for every rank: a tile in a small group, a dot in a large one.
import { $, html, show } from "./dom.js";
import { shortener, words } from "./wording.js";

export const TILES_UP_TO = 64;
const STRIP = 32;
const TILE_LETTERS = 16;
// Colour alone would not tell the dots apart for everyone.
const LETTERS = {
  ready: "", no_dns_record: "N", dns_failure: "D", refused: "R", unreachable: "U", not_muster: "M",
  wrong_identity: "W", size_mismatch: "S", blocked: "B", leaving: "L", unknown: "?",
  finished: "✓", stopping: "■", ended: "–", warning: "!", disagrees: "≠", held_twice: "2", suspect: "X",
  failed: "F", awaited: "A", slow: "A", stalled: "",
};

export let cells = [];

export function drawGrid({ size, peers, states }) {
  const dense = size > TILES_UP_TO;
  const letter = (state) => (dense ? LETTERS[state] ?? "*" : "");
  show($("legend"), states.map(([state, alike]) => html("li", {}, html("button", { "data-find": words(state), "data-toggles": "" },
    html("span", { class: "dot", "data-state": state }, letter(state)),
    html("b", {}, `${alike.length}`), words(state)))));
  if (cells.length !== size) layOutGrid(peers, dense);
  const short = dense ? null : shortener(peers.map(({ node }) => node).filter(Boolean), TILE_LETTERS);
  for (const { rank, state, node, address, host } of peers) {
    const cell = cells[rank];
    if (!dense) {
      const place = node ? short(node) : address ?? host.split(".")[0];
      show(cell, [html("b", {}, `${rank}`), html("span", {}, words(state)), html("span", {}, place)]);
    }
    if (cell.dataset.state === state) continue;
    cell.dataset.state = state;
    cell.setAttribute("aria-label", `Rank ${rank}, ${words(state)}`);
    if (dense) cell.textContent = letter(state);
  }
}

function layOutGrid(peers, dense) {
  cells = peers.map(({ rank }) =>
    html("div", { class: dense ? "dot" : "tile", "data-rank": rank, role: "option", tabindex: rank ? -1 : 0 }));
  const strips = [];
  for (let first = 0; dense && first < cells.length; first += STRIP) {
    const label = html("span", { "aria-hidden": true }, `${first}`);
    strips.push(html("div", { class: "strip", role: "none" }, label, ...cells.slice(first, first + STRIP)));
  }
  $("grid").classList.toggle("dense", dense);
  $("grid").replaceChildren(...(dense ? strips : cells));
}

// The grid is one stop for the Tab key, and the arrows move within it.
function stepFor(key) {
  const row = cells.filter((cell) => Math.abs(cell.offsetTop - cells[0].offsetTop) < 4).length;
  return {
    ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row,
    PageUp: -8 * row, PageDown: 8 * row, Home: -Infinity, End: Infinity,
  }[key];
}

$("grid").addEventListener("keydown", (event) => {
  const step = stepFor(event.key), next = Number(event.target.dataset.rank) + step;
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const arrow = event.key.startsWith("Arrow"); // it stops at the edge, and keeps its column
  cells[arrow ? next : Math.max(0, Math.min(cells.length - 1, next))]?.focus();
});

$("grid").addEventListener("focusin", ({ target }) => {
  $("grid").querySelector('[tabindex="0"]').tabIndex = -1;
  target.tabIndex = 0;
});
