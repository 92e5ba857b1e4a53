// The body of /peers, checked and given what the drawing needs.

const OWN_STATE = ["finished", "stopping", "given_up"];
const NO_TROUBLE = ["ready", "finished", "unknown"];

export const isTrouble = (state) => !NO_TROUBLE.includes(state);

// A rank's phase counts only while it answers: one that finished also says that it is leaving.
function stateOf({ phase, reason }) {
  const answers = [null, "blocked", "leaving"].includes(reason);
  return answers && OWN_STATE.includes(phase) ? phase : reason ?? "ready";
}

// Throws if it is not a sidecar's.
export function readGroup(body) {
  const listed = body.peers.length === body.size && body.peers.every(({ rank }, index) => rank === index);
  if (!listed || !body.size || !Array.isArray(body.problems)) throw new TypeError("not a group");
  const peers = body.peers.map((peer) => ({ ...peer, state: stateOf(peer) }));
  const states = new Map([["ready", []]]);
  for (const peer of peers) {
    if (!states.has(peer.state)) states.set(peer.state, []);
    states.get(peer.state).push(peer);
  }
  const [ready, ...others] = states;
  return {
    phase: body.released ? "released" : "waiting",
    attempt: 0, restarts: null, failures: [], warnings: [], more_problems: 0, age_seconds: 0,
    ...body,
    peers,
    failed: body.failures?.some(({ attempt }) => attempt === body.attempt), // and the next has yet to start
    // [state, peers], with ready first and the rest from the commonest to the rarest.
    states: [ready, ...others.sort((a, b) => b[1].length - a[1].length)].filter(([, each]) => each.length),
  };
}
