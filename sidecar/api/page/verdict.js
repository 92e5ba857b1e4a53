// The top of the page: the count, this pod's state, the summary, and why they may be out of date.
import { $, html, say } from "./dom.js";
import { duration } from "./wording.js";

export function drawVerdict(group) {
  const { text, state, why, count, counted } = group.headline;
  document.title = `${count}/${group.size} ${text} · Muster`;
  say("where", `${group.peers[0].host}, seen from rank ${group.rank}`);
  say("count", `${count}/${group.size}`);
  say("counted", counted);
  say("gate", text);
  $("gate").dataset.state = state;
  say("why", why ? `The group is not restarting: ${why}.` : "");
  say("attempt", group.budget ?? "");
  say("waited", why ? "" : `This pod ${group.phase === "waiting" ? "has waited" : "waited"} ${duration(group.waited_seconds)}`);
  say("summary", group.summary);
  const lost = Object.entries(group.lost_seconds).filter(([, seconds]) => seconds >= 1);
  say("lost", lost.length ? `Time lost: ${lost.map(([cause, seconds]) => `${cause} ${duration(seconds)}`).join(", ")}` : "");
  $("bar").replaceChildren(...group.states.map(([state, peers]) => {
    const part = html("i", { "data-state": state });
    part.style.flexGrow = peers.length;
    return part;
  }));
}

function notify(tone, text, old) {
  say("notice", text);
  $("notice").hidden = !text;
  $("notice").dataset.state = tone;
  $("view").classList.toggle("stale", old);
}

export function drawFault({ title, text }, answeredAt, last) {
  const below = answeredAt ? ` Below is what it said at ${answeredAt.toLocaleTimeString()}.` : "";
  // A pod is expected to exit after these, so its last answer is the outcome. Its address may
  // then refuse, stay silent or be answered by Kubernetes.
  if (title !== "Busy" && ["given_up", "finished", "gone"].includes(last?.phase)) {
    return notify("leaving", `The sidecar no longer answers.${below}`, false);
  }
  document.title = `${title} · Muster`;
  notify("refused", text + below, true);
}

export function drawNotices({ notices, peers }) {
  notify(peers[0].state === "finished" ? "leaving" : "blocked", notices.join(" "), false);
}
