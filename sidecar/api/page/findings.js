// Problems and warnings.
import { $, html, say, show } from "./dom.js";
import { duration } from "./wording.js";

function findingRow({ what, hint, for_seconds: oldest, newest_seconds: newest }) {
  const lasted = (newest ? `${duration(newest)} to ` : "") + duration(oldest);
  return html("li", {}, html("b", {}, what), html("time", {}, lasted), html("p", {}, hint));
}

function listFindings(id, findings, more) {
  $(id).parentElement.hidden = !findings.length;
  show($(id), findings.map(findingRow));
  say(`more-${id}`, more ? `${more} more are not listed, but their ranks are marked below.` : "");
}

export function drawFindings({ problems, more_problems, warnings, more_warnings, warnings_hold }) {
  listFindings("problems", problems, more_problems);
  listFindings("warnings", warnings, more_warnings);
  say("holding", warnings_hold ? "--preflight strict holds the release until these are fixed" : "");
}
