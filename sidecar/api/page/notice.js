// Why the page should not be taken at its word. It stays in sight as the page scrolls.
import { $, say } from "./dom.js";
import { duration } from "./wording.js";

function notify(tone, text, old) {
  say("notice", text);
  $("notice").hidden = !text;
  $("notice").dataset.state = tone;
  $("view").classList.toggle("stale", old);
}

export function drawFault({ title, text }, answeredAt) {
  document.title = `${title} · Muster`;
  notify("refused", answeredAt ? `${text} Below is what it said at ${answeredAt.toLocaleTimeString()}.` : text, true);
}

export function drawDoubts({ leaderless, stale, age_seconds, peers }) {
  const finished = peers[0].state === "finished";
  const doubts = [
    leaderless && `The leader (rank 0) ${finished ? "has finished" : "is missing"}, so this pod knows only its neighbours.`,
    stale && `This view is ${duration(age_seconds)} old: the leader has not been heard since.`,
  ];
  notify(finished && !stale ? "leaving" : "blocked", doubts.filter(Boolean).join(" "), Boolean(stale));
}
