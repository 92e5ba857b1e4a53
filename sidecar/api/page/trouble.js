// What is wrong: a stall or a wait, the problems and warnings, and the timeline.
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

const TONES = { failure: "refused", stall: "suspect", warning: "warning", replacement: "leaving" };

function entryRow({ kind, label, what, rank, ago_seconds: ago }, headline) {
  const when = kind === "now" ? "now" : `${duration(ago)} ago`;
  const link = rank === null ? [] : [" ", html("button", { "data-find": rank }, `Find rank ${rank}`)];
  return html("li", { "data-state": TONES[kind] ?? headline.state },
    html("time", {}, when), html("i", {}), html("b", {}, label), html("p", {}, what, ...link));
}

export function drawTimeline({ timeline, failures, headline }) {
  // Warnings and a stall have sections of their own.
  $("timeline").parentElement.hidden = !timeline.some(({ kind }) => kind === "failure" || kind === "replacement");
  say("earlier", failures[0]?.attempt ? `Failures before attempt ${failures[0].attempt} are not listed` : "");
  show($("timeline"), timeline.map((entry) => entryRow(entry, headline)));
}
