// All that is known of one rank, beside the cell that is pointed at or has the focus.
import { detailOf } from "./asking.js";
import { $, html, show } from "./dom.js";
import { duration, precisely, words } from "./wording.js";

const GAP = 8;
let described = null; // the group
let pointed = null; // the cell

function factsOf(peer) {
  const failures = described.timeline.filter(({ kind, rank }) => kind === "failure" && rank === peer.rank);
  return Object.entries({
    Host: peer.host,
    Address: peer.address,
    Node: peer.node,
    Detail: detailOf(peer),
    Arrived: peer.arrived_seconds !== null && `at +${precisely(peer.arrived_seconds)}`,
    Failed: failures.map(({ ago_seconds: ago }) => `${duration(ago)} ago`).join(", "),
  }).filter(([, value]) => value);
}

function place(card, cell) {
  const { width, height } = card.getBoundingClientRect(), { clientWidth, clientHeight } = document.documentElement;
  const { left, top, bottom } = cell.getBoundingClientRect();
  card.style.left = `${Math.max(GAP, Math.min(left, clientWidth - width - GAP))}px`;
  const fitsBelow = bottom + GAP + height <= clientHeight;
  card.style.top = `${fitsBelow ? bottom + GAP : Math.max(0, top - GAP - height)}px`;
}

export function drawDetails(group) {
  described = group;
  const card = $("pointed"), peer = pointed?.isConnected && group.peers[pointed.dataset.rank];
  card.hidden = !peer;
  if (!peer) return;
  const lasted = peer.state_seconds === null ? "" : ` for ${duration(peer.state_seconds)}`;
  show(card, [
    html("p", {}, html("b", {}, `Rank ${peer.rank}`), " ", html("em", { "data-state": peer.state }, words(peer.state)), lasted),
    html("dl", {}, ...factsOf(peer).flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)])),
  ]);
  place(card, pointed);
}

function point(element) {
  pointed = element?.closest("[data-rank]");
  if (described) drawDetails(described);
}

// A move, not an "over": cells also slide under a resting pointer when the keys scroll the page.
$("grid").addEventListener("pointermove", ({ target }) => target.closest("[data-rank]") && point(target));
$("grid").addEventListener("pointerleave", () => point(document.activeElement));
$("grid").addEventListener("focusin", ({ target }) => point(target));
$("grid").addEventListener("focusout", () => point(null));
addEventListener("keydown", ({ key }) => key === "Escape" && point(null));
for (const change of ["scroll", "resize"]) addEventListener(change, () => point(pointed));
