// Keeps the page up to date.
import { drawArrivals } from "./arrivals.js";
import { ask } from "./asking.js";
import { drawDetails } from "./details.js";
import { $ } from "./dom.js";
import { drawGrid } from "./grid.js";
import { drawAbsent, drawFound } from "./table.js";
import { drawFindings, drawStall, drawTimeline } from "./trouble.js";
import { drawFault, drawNotices, drawVerdict } from "./verdict.js";

const PARTS = [
  drawNotices, drawVerdict, drawStall, drawFindings, drawTimeline, drawGrid, drawFound, drawAbsent, drawArrivals,
  drawDetails,
];

let latest = null;
let answeredAt = null;
let turn = new AbortController();

// A forgotten tab should cost the leader little.
const period = () => (document.hidden ? 30_000 : 1000 + (latest?.size ?? 0));

// The sidecar holds each request until this pod's phase changes, or for one period. So a request is
// nearly always open, and the page hears the outcome even from a sidecar that is about to exit.
async function refresh(signal, atOnce) {
  const hold = atOnce || !latest ? null : { ms: period(), phase: latest.phase };
  const { group, fault } = await ask(hold, signal, (slow) => drawFault(slow, answeredAt, latest));
  if (signal.aborted) return false;
  if (fault) {
    drawFault(fault, answeredAt, latest);
    return false;
  }
  const hasMovedOn = !hold || group.phase !== hold.phase;
  latest = group;
  answeredAt = new Date();
  $("view").hidden = false;
  for (const draw of PARTS) draw(group);
  return hasMovedOn;
}

async function keepUp({ signal }) {
  for (let atOnce = true; !signal.aborted; atOnce = false) {
    const due = performance.now() + period();
    const hasMovedOn = await refresh(signal, atOnce).catch(reportError);
    if (!hasMovedOn) await new Promise((done) => setTimeout(done, due - performance.now()));
  }
}

document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  turn.abort();
  keepUp((turn = new AbortController()));
});
addEventListener("resize", () => latest && drawArrivals(latest));
keepUp(turn);
