// Attempts, failures and warnings, the oldest first.
import { $, html, say, show } from "./dom.js";
import { phaseOf } from "./verdict.js";
import { duration } from "./wording.js";

function eventsOf({ failures, warnings, restarts }) {
  let order = Number.MAX_VALUE;
  const failed = failures.map(({ attempt, rank, what, ago_seconds: ago }) => {
    order = Math.min(order, ago ?? order); // one of unknown age keeps its place among the others
    return { order, ago, rank, what, label: restarts === null ? "Failure" : `Attempt ${attempt}`, tone: "refused" };
  });
  const warned = warnings.map(({ what, for_seconds: ago }) => ({ order: ago, ago, what, label: "Warning", tone: "blocked" }));
  return [...failed, ...warned].sort((a, b) => b.order - a.order);
}

const eventRow = (when, { label, what, tone, rank }) => html("li", { "data-state": tone },
  html("time", {}, when), html("i", {}), html("b", {}, label),
  html("p", {}, what, ...(rank === undefined ? [] : [" ", html("button", { "data-find": rank }, `Find rank ${rank}`)])));

export function drawTimeline(group) {
  const { attempt, restarts, failures, present, size } = group, [phase, tone] = phaseOf(group);
  const label = restarts === null || group.failed ? "This pod" : `Attempt ${attempt}`;
  $("timeline").parentElement.hidden = !failures.length && !attempt;
  say("earlier", failures[0]?.attempt ? `Failures before attempt ${failures[0].attempt} are not listed` : "");
  show($("timeline"), [
    ...eventsOf(group).map((event) => eventRow(event.ago === null ? "earlier" : `${duration(event.ago)} ago`, event)),
    eventRow("now", { label, what: `${phase}; ${present}/${size} present`, tone }),
  ]);
}
