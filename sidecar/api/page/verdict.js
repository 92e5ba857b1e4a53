// The count, this pod's state, and the summary.
import { $, html, say } from "./dom.js";
import { duration } from "./wording.js";

export function drawVerdict(group) {
  const { text, state, why } = group.headline;
  document.title = `${group.present}/${group.size} ${text} · Muster`;
  say("where", `${group.peers[0].host}, seen from rank ${group.rank}`);
  say("count", `${group.present}/${group.size}`);
  say("gate", text);
  $("gate").dataset.state = state;
  say("why", why ? `The group is not restarting: ${why}.` : "");
  say("attempt", group.budget ?? "");
  say("waited", why ? "" : `This pod ${group.phase === "waiting" ? "has waited" : "waited"} ${duration(group.waited_seconds)}`);
  say("summary", group.summary);
  $("bar").replaceChildren(...group.states.map(([state, peers]) => {
    const part = html("i", { "data-state": state });
    part.style.flexGrow = peers.length;
    return part;
  }));
}
