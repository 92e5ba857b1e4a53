// Problems, which hold the release, and warnings, which do not.
import { $, html, say, show } from "./dom.js";
import { duration } from "./wording.js";

function listFindings(id, findings) {
  $(id).parentElement.hidden = !findings.length;
  show($(id), findings.map(({ what, hint, for_seconds }) =>
    html("li", {}, html("b", {}, what), html("time", {}, duration(for_seconds)), html("p", {}, hint))));
}

export function drawFindings({ phase, problems, more_problems, warnings }) {
  // One with no hint needs nothing done: ranks have finished. That matters only to a pod that waits.
  listFindings("problems", problems.filter(({ hint }) => hint || phase === "waiting"));
  say("more", more_problems ? `and ${more_problems} more` : "");
  listFindings("warnings", warnings);
}
