// A stall: who is named, and where each rank is. The odd group comes first.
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

export function drawStall({ stall }) {
  $("stall").hidden = !stall;
  if (!stall) return;
  say("quiet", `${stall.missing} for ${duration(stall.for_seconds)}`);
  say("finding", stall.what);
  show($("stacks"), stall.stacks.map(stackCard));
  say("more-stacks", stall.more_stacks ? `and ${stall.more_stacks} more` : "");
}
