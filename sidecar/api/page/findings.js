// Problems, which hold the release, and warnings, which do not.
import { $, html, say, show } from "./dom.js";
import { duration } from "./wording.js";

function listFindings(id, findings) {
  $(id).parentElement.hidden = !findings.length;
  show($(id), findings.map(({ what, hint, for_seconds }) =>
    html("li", {}, html("b", {}, what), html("time", {}, duration(for_seconds)), html("p", {}, hint))));
}

export function drawFindings({ problems, more_problems, warnings }) {
  listFindings("problems", problems);
  say("more", more_problems ? `and ${more_problems} more` : "");
  listFindings("warnings", warnings);
}
