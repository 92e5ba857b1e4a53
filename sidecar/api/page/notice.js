// Why the page may be out of date or incomplete. It stays in sight as the page scrolls.
import { $, say } from "./dom.js";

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
