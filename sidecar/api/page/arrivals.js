// A chart of how many pods had arrived by when.
import { $, say, svg } from "./dom.js";
import { TILES_UP_TO } from "./grid.js";
import { precisely } from "./wording.js";

// It is taken from the same times as the chart, which has the present pod of each rank.
function captionOf(arrivals, size) {
  const [latest, before] = [arrivals.at(-1), arrivals.at(-2)];
  if (!latest) return "None yet";
  if (arrivals.length < size) return `Latest known: rank ${latest.rank}, at +${precisely(latest.arrived_seconds)}`;
  if (!before) return "";
  const lag = latest.arrived_seconds - before.arrived_seconds, by = lag < 0.05 ? "less than 0.1s" : precisely(lag);
  return `Rank ${latest.rank}${latest.node ? ` on node ${latest.node}` : ""} arrived last, by ${by}`;
}

export function drawArrivals(group) {
  const arrivals = group.peers.filter((peer) => peer.arrived_seconds !== null)
    .sort((a, b) => a.arrived_seconds - b.arrived_seconds);
  const latest = arrivals.at(-1);
  say("last", captionOf(arrivals, group.size));

  const waiting = group.phase !== "waiting" || arrivals.length === group.size ? [] : [group.waited_seconds, ...group.problems.map((p) => p.for_seconds)];
  const span = Math.max(1, (latest?.arrived_seconds ?? 0) * 1.05, ...waiting);
  const { width, height } = $("arrivals").getBoundingClientRect();
  const left = 42, right = width - 16, top = 8, bottom = height - 20;
  const x = (seconds) => (left + ((right - left) * seconds) / span).toFixed(1);
  const y = (pods) => (bottom - ((bottom - top) * pods) / group.size).toFixed(1);

  const least = span / Math.max(2, width / 130);
  const step = [0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800].find((each) => each >= least)
    ?? 3600 * Math.ceil(least / 3600);
  const parts = [];
  for (let tick = 0; tick * step <= span; tick++) {
    const at = tick * step, label = step < 60 ? `${+at.toFixed(1)}s` : step < 3600 ? `${at / 60}m` : `${at / 3600}h`;
    parts.push(svg("line", { x1: x(at), x2: x(at), y1: top, y2: bottom }),
      svg("text", { x: x(at), y: height - 4, "text-anchor": "middle" }, `+${label}`));
  }
  for (const pods of [0, group.size]) {
    parts.push(svg("line", { class: pods ? "goal" : "", x1: left, x2: right, y1: y(pods), y2: y(pods) }),
      svg("text", { x: left - 8, y: y(pods), dy: 4, "text-anchor": "end" }, `${pods}`));
  }
  const steps = `M${left} ${bottom}${arrivals.map((peer, i) => `H${x(peer.arrived_seconds)}V${y(i + 1)}`).join("")}H${right}`;
  parts.push(svg("path", { class: "area", d: `${steps}V${bottom}Z` }), svg("path", { class: "steps", d: steps }));
  arrivals.forEach((peer, i) => {
    if (group.size > TILES_UP_TO && peer !== latest) return;
    parts.push(svg("circle", { cx: x(peer.arrived_seconds), cy: y(i + 1), r: 4.5 },
      svg("title", {}, `Rank ${peer.rank}, at +${precisely(peer.arrived_seconds)}`)));
  });
  $("arrivals").replaceChildren(...parts);
}
