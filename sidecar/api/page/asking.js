// Asks the sidecar for its group, and puts into words why it gave none.

const SLOW_MS = 4000;
const PATIENCE_MS = 30_000;
const SILENT = { title: "No answer", text: "The sidecar is silent: is its pod frozen, or short of CPU?" };
const GONE = { title: "No answer", text: "The sidecar does not answer: has the pod or the port-forward ended?" };
const BUSY = { title: "Busy", text: "The sidecar is busy with other callers (HTTP 429). This page will ask again." };

function stranger(status, body) {
  const text = body?.kind === "Status" && typeof body.message === "string"
    ? `Kubernetes answers instead of the sidecar (HTTP ${status}): ${body.message.slice(0, 300)}.`
    : `What answers is not Muster (HTTP ${status}): is a proxy or a login page in the way?`;
  return { title: "Wrong answer", text };
}

// Gives { group } or { fault }. A slow answer is waited for, but `onSlow` hears of it first.
export async function ask(hold, cancelled, onSlow) {
  const held = hold?.ms ?? 0, slow = setTimeout(onSlow, held + SLOW_MS, SILENT);
  const query = hold ? `?${new URLSearchParams({ wait: held / 1000, phase: hold.phase })}` : "";
  const signal = AbortSignal.any([cancelled, AbortSignal.timeout(held + PATIENCE_MS)]);
  let response, text, body;
  try {
    response = await fetch(`peers${query}`, { cache: "no-store", signal });
    text = await response.text();
  } catch (error) {
    return { fault: error.name === "TypeError" ? GONE : SILENT };
  } finally {
    clearTimeout(slow);
  }
  if (response.status === 429) return { fault: BUSY };
  try {
    body = JSON.parse(text);
    return response.ok ? { group: readGroup(body) } : { fault: stranger(response.status, body) };
  } catch {
    return { fault: stranger(response.status, body) };
  }
}

// The body of /peers, with its ranks sorted by state. Throws if it is not a sidecar's.
function readGroup(body) {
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
