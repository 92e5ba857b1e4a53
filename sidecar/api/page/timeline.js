// Failures, replacements, stalls and warnings, the oldest first.
import { $, html, say, show } from "./dom.js";
import { duration } from "./wording.js";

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
