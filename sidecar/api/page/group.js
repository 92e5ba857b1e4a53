// The body of /peers, checked, with its ranks sorted by state.
import { words } from "./wording.js";

// In a stall every rank is stalled, so that singles out none of them.
const NO_TROUBLE = ["ready", "finished", "unknown", "stalled"];

export const isTrouble = (state) => !NO_TROUBLE.includes(state);

// Fills in the fields that Muster 0.1 does not send. Its summary has any notice.
function fromOlderSidecar(body) {
  const phase = body.phase ?? (body.released ? "released" : "waiting"), text = words(phase);
  return {
    attempt: 0, failures: [], warnings: [], notices: [], ...body, phase,
    headline: { text: text[0].toUpperCase() + text.slice(1), state: body.released ? "ready" : "blocked" },
    timeline: (body.failures ?? []).map((failure) => ({ ...failure, kind: "failure", label: "Failure" })),
    peers: body.peers.map((peer) => ({
      ...peer, state: peer.phase === "finished" ? "finished" : peer.reason ?? "ready", state_seconds: peer.for_seconds,
    })),
  };
}

// Throws if it is not a sidecar's.
export function readGroup(body) {
  const listed = body.peers.length === body.size && body.peers.every(({ rank }, index) => rank === index);
  if (!listed || !body.size || !Array.isArray(body.problems)) throw new TypeError("not a group");
  const group = body.headline ? body : fromOlderSidecar(body);
  const states = new Map([["ready", []]]);
  for (const peer of group.peers) {
    if (!states.has(peer.state)) states.set(peer.state, []);
    states.get(peer.state).push(peer);
  }
  const [ready, ...others] = states;
  // [state, peers], with ready first and the rest from the commonest to the rarest.
  const sorted = [ready, ...others.sort((a, b) => b[1].length - a[1].length)];
  return { ...group, states: sorted.filter(([, peers]) => peers.length) };
}

export const detailOf = ({ detail, note }) => [detail, note].filter(Boolean).join("; ");
