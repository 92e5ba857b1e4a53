// The count, this pod's phase, and the summary.
import { $, html, say } from "./dom.js";
import { isTrouble } from "./group.js";
import { duration, words } from "./wording.js";

const PHASES = {
  waiting: ["Waiting", "blocked"], stopping: ["Stopping", "stopping"], finished: ["Finished", "finished"],
  given_up: ["Given up", "given_up"], gone: ["Shutting down", "leaving"],
};

// [what to call it, the state whose colour it takes]
export function phaseOf({ phase, whole, states }) {
  if (phase !== "released") return PHASES[phase] ?? [words(phase), "unknown"];
  const broken = !whole && states.some(([state]) => isTrouble(state));
  return broken ? ["Released, no longer whole", "leaving"] : ["Released", "ready"];
}

export function drawVerdict(group) {
  const [gate, tone] = phaseOf(group), { attempt, restarts } = group;
  document.title = `${group.present}/${group.size} ${gate} · Muster`;
  say("where", `${group.peers[0].host}, seen from rank ${group.rank}`);
  say("count", `${group.present}/${group.size}`);
  say("gate", gate);
  $("gate").dataset.state = tone;
  const budget = restarts === null ? "" : `${group.failed ? " failed" : ""}, with a budget of ${restarts} restart${restarts === 1 ? "" : "s"}`;
  say("attempt", attempt || budget ? `Attempt ${attempt}${budget}` : "");
  say("waited", `This pod ${group.phase === "waiting" ? "has waited" : "waited"} ${duration(group.waited_seconds)}`);
  say("summary", group.summary);
  $("bar").replaceChildren(...group.states.map(([state, peers]) => {
    const part = html("i", { "data-state": state });
    part.style.flexGrow = peers.length;
    return part;
  }));
}
