// Keeps the page up to date.
import { drawArrivals } from "./arrivals.js";
import { ask } from "./asking.js";
import { drawDetails } from "./details.js";
import { $ } from "./dom.js";
import { drawFindings } from "./findings.js";
import { drawGrid } from "./grid.js";
import "./keys.js";
import { drawDoubts, drawFault } from "./notice.js";
import { drawFound } from "./search.js";
import { drawAbsent } from "./table.js";
import { drawTimeline } from "./timeline.js";
import { drawVerdict } from "./verdict.js";

const PARTS = [
  drawDoubts, drawVerdict, drawFindings, drawTimeline, drawGrid, drawFound, drawAbsent, drawArrivals, drawDetails,
];

let latest = null;
let answeredAt = null;
let timer = null;

async function refresh() {
  const { group, fault } = await ask((slow) => drawFault(slow, answeredAt));
  if (fault) return drawFault(fault, answeredAt);
  latest = group;
  answeredAt = new Date();
  $("view").hidden = false;
  for (const draw of PARTS) draw(group);
}

// A forgotten tab should cost the leader little.
async function keepUp() {
  timer = null;
  try {
    await refresh();
  } finally {
    timer = setTimeout(keepUp, document.hidden ? 30_000 : 1000 + (latest?.size ?? 0));
  }
}

document.addEventListener("visibilitychange", () => {
  if (document.hidden || timer === null) return;
  clearTimeout(timer);
  keepUp();
});
addEventListener("resize", () => latest && drawArrivals(latest));
keepUp();
