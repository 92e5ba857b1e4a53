// Ranks as rows: those that need attention, and those that a search found.
import { $, html, say, show } from "./dom.js";
import { TILES_UP_TO } from "./grid.js";
import { detailOf } from "./group.js";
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

export function drawRows(id, peers) {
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
