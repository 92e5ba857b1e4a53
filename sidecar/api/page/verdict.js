// The count, this pod's state, and the summary.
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
