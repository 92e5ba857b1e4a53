// A stall or a wait: who is named, and where each rank is. The odd group comes first.
import { $, html, say, show } from "./dom.js";
import { duration } from "./wording.js";

const frameList = (frames) => html("ol", {}, ...frames.map((frame) => html("li", {}, frame)));

function stackCard({ ranks, who, workers, what, odd, stack }) {
  const count = workers === ranks.length ? "" : `${workers} workers`;
  return html("li", { "data-state": odd ? "suspect" : "unknown" },
    html("p", {}, html("button", { "data-find": asQuery(ranks) }, who), " ", html("b", {}, what), " ",
      html("span", {}, [odd && "differs from the others", count].filter(Boolean).join("; "))),
    frameList(stack));
}

function asQuery(ranks) {
  const starts = ranks.filter((rank, i) => ranks[i - 1] !== rank - 1);
  const ends = ranks.filter((rank, i) => ranks[i + 1] !== rank + 1);
  return `ranks ${starts.map((start, i) => (start === ends[i] ? start : `${start}-${ends[i]}`)).join(",")}`;
}

export function drawStall({ stall, waiting }) {
  $("stall").hidden = !stall && !waiting;
  say("hang", stall ? "Stall" : "Waiting");
  say("quiet", stall ? `${stall.missing} for ${duration(stall.for_seconds)}` : "");
  say("finding", (waiting?.kind === "frozen" ? waiting : stall ?? waiting)?.what ?? "");
  show($("stacks"), stall?.stacks.map(stackCard) ?? []);
  const more = stall?.more_stacks ? `${stall.more_stacks} more stacks are not listed. ` : "";
  say("more-stacks", more || !stall ? `${more}"muster status --stacks" shows where each rank is now.` : "");
}
