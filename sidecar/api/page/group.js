// The body of /peers, checked, with its ranks sorted by state.

// Throws if it is not a sidecar's.
export function readGroup(body) {
  const listed = body.peers.length === body.size && body.peers.every(({ rank }, index) => rank === index);
  if (!listed || !body.size || !body.headline) throw new TypeError("not a group");
  const states = new Map([["ready", []]]);
  for (const peer of body.peers) {
    if (!states.has(peer.state)) states.set(peer.state, []);
    states.get(peer.state).push(peer);
  }
  const [ready, ...others] = states;
  // [state, peers], with ready first and the rest from the commonest to the rarest.
  const sorted = [ready, ...others.sort((a, b) => b[1].length - a[1].length)];
  return { ...body, states: sorted.filter(([, peers]) => peers.length) };
}

export const detailOf = ({ detail, note }) => [detail, note].filter(Boolean).join("; ");
