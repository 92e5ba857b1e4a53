// Draws /peers. Whatever a peer said enters the page as a text node, never as markup.

const TILES_UP_TO = 64;
const STRIP = 32;
const ROWS_PER_STATE = 10;
// Colour alone would not tell the small cells apart for everyone.
const LETTERS = {
  ready: "", no_dns_record: "N", dns_failure: "D", refused: "R", unreachable: "U", not_muster: "M",
  wrong_identity: "W", size_mismatch: "S", blocked: "B", leaving: "L", unknown: "?",
};

const $ = (id) => document.getElementById(id);
const main = document.querySelector("main");
const stateOf = (peer) => peer.reason ?? "ready";
const words = (state) => state.replaceAll("_", " ").replace("dns", "DNS").replace("muster", "Muster");

let group = null;
let answeredAt = null;
let pointedRank = null;
let cells = [];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS($("timeline").namespaceURI, tag), attributes, children);

// Changes only what differs, so that a name being selected for copying stays selected.
function show(parent, children) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (typeof child === "string") child = new Text(child);
    if (!old) parent.append(child);
    else if (old.cloneNode().isEqualNode(child.cloneNode())) show(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const say = (id, text) => show($(id), [text]);

function duration(seconds) {
  const whole = Math.floor(seconds);
  if (whole < 120) return `${whole}s`;
  if (whole < 7200) return `${Math.floor(whole / 60)}m`;
  return `${Math.floor(whole / 3600)}h${String(Math.floor((whole % 3600) / 60)).padStart(2, "0")}m`;
}

const precisely = (seconds) => (seconds < 120 ? `${seconds.toFixed(1)}s` : duration(seconds));

// [state, peers], with ready first and the rest from the commonest to the rarest.
function byState() {
  const states = new Map([["ready", []]]);
  for (const peer of group.peers) {
    if (!states.has(stateOf(peer))) states.set(stateOf(peer), []);
    states.get(stateOf(peer)).push(peer);
  }
  const [ready, ...others] = states;
  return [ready, ...others.sort((a, b) => b[1].length - a[1].length)].filter(([, peers]) => peers.length);
}

function drawVerdict(states) {
  const [gate, tone] = !group.released ? ["Waiting", "blocked"]
    : group.whole ? ["Released", "ready"] : ["Released, no longer whole", "leaving"];
  document.title = `${group.present}/${group.size} ${gate} · Muster`;
  say("where", `${group.peers[0].host}, seen from rank ${group.rank}`);
  say("count", `${group.present}/${group.size}`);
  say("gate", gate);
  $("gate").dataset.state = tone;
  say("waited", `This pod ${group.released ? "waited" : "has waited"} ${duration(group.waited_seconds)}`);
  say("summary", group.summary);
  $("bar").replaceChildren(...states.map(([state, peers]) => {
    const part = html("i", { "data-state": state });
    part.style.flexGrow = peers.length;
    return part;
  }));
}

function drawProblems() {
  $("trouble").hidden = !group.problems.length;
  show($("problems"), group.problems.map(({ what, hint, for_seconds }) =>
    html("li", {}, html("b", {}, what), html("time", {}, duration(for_seconds)), html("p", {}, hint))));
}

function drawGrid(states) {
  const dense = group.size > TILES_UP_TO;
  const letter = (state) => (dense ? LETTERS[state] ?? "!" : "");
  show($("legend"), states.map(([state, peers]) => html("li", {},
    html("span", { class: "dot", "data-state": state }, letter(state)),
    html("b", {}, `${peers.length}`), words(state))));
  if (cells.length !== group.size) layOutGrid(dense);
  for (const peer of group.peers) {
    const cell = cells[peer.rank], state = stateOf(peer);
    if (!dense) {
      const place = peer.node ?? peer.address ?? peer.host;
      show(cell, [html("b", {}, `${peer.rank}`), html("span", {}, words(state)), html("span", {}, place)]);
    } else if (cell.dataset.state !== state) {
      cell.textContent = letter(state);
    }
    if (cell.dataset.state !== state) cell.dataset.state = state;
  }
}

function layOutGrid(dense) {
  cells = group.peers.map(({ rank }) => html("div", { class: dense ? "dot" : "tile", "data-rank": rank }));
  const strips = [];
  for (let first = 0; dense && first < cells.length; first += STRIP) {
    strips.push(html("div", { class: "strip" }, html("span", {}, `${first}`), ...cells.slice(first, first + STRIP)));
  }
  $("grid").classList.toggle("dense", dense);
  $("grid").replaceChildren(...(dense ? strips : cells));
}

function drawPointed() {
  const peer = group.peers[pointedRank];
  if (!peer) return say("pointed", "Point at a rank for its details.");
  const state = peer.ready ? "ready" : `${peer.detail ?? words(peer.reason)} for ${duration(peer.for_seconds)}`;
  const arrived = peer.arrived_seconds !== null && `arrived at +${precisely(peer.arrived_seconds)}`;
  const facts = [`Rank ${peer.rank}`, peer.host, peer.address, peer.node && `node ${peer.node}`, state, arrived];
  say("pointed", facts.filter(Boolean).join(" · "));
}

function drawTimeline() {
  const arrivals = group.peers.filter((peer) => peer.arrived_seconds !== null)
    .sort((a, b) => a.arrived_seconds - b.arrived_seconds);
  const latest = arrivals.at(-1), last = group.last_arrival;
  say("last", last
    ? `Rank ${last.rank}${last.node ? ` on node ${last.node}` : ""} arrived last, by ${precisely(last.lag_seconds)}`
    : latest ? `Latest so far: rank ${latest.rank}, at +${precisely(latest.arrived_seconds)}` : "None yet");

  const waiting = group.released ? [] : [group.waited_seconds, ...group.problems.map((p) => p.for_seconds)];
  const span = Math.max(1, (latest?.arrived_seconds ?? 0) * 1.05, ...waiting);
  const { width, height } = $("timeline").getBoundingClientRect();
  const left = 42, right = width - 16, top = 8, bottom = height - 20;
  const x = (seconds) => (left + ((right - left) * seconds) / span).toFixed(1);
  const y = (pods) => (bottom - ((bottom - top) * pods) / group.size).toFixed(1);

  const least = span / Math.max(2, width / 130);
  const step = [0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800].find((each) => each >= least)
    ?? 3600 * Math.ceil(least / 3600);
  const parts = [];
  for (let tick = 0; tick * step <= span; tick++) {
    const at = tick * step, label = step < 60 ? `${+at.toFixed(1)}s` : step < 3600 ? `${at / 60}m` : `${at / 3600}h`;
    parts.push(svg("line", { x1: x(at), x2: x(at), y1: top, y2: bottom }),
      svg("text", { x: x(at), y: height - 4, "text-anchor": "middle" }, `+${label}`));
  }
  for (const pods of [0, group.size]) {
    parts.push(svg("line", { class: pods ? "goal" : "", x1: left, x2: right, y1: y(pods), y2: y(pods) }),
      svg("text", { x: left - 8, y: y(pods), dy: 4, "text-anchor": "end" }, `${pods}`));
  }
  const steps = `M${left} ${bottom}${arrivals.map((peer, i) => `H${x(peer.arrived_seconds)}V${y(i + 1)}`).join("")}H${right}`;
  parts.push(svg("path", { class: "area", d: `${steps}V${bottom}Z` }), svg("path", { class: "steps", d: steps }));
  arrivals.forEach((peer, i) => {
    if (group.size > TILES_UP_TO && peer !== latest) return;
    parts.push(svg("circle", { cx: x(peer.arrived_seconds), cy: y(i + 1), r: 4.5 },
      svg("title", {}, `Rank ${peer.rank}, at +${precisely(peer.arrived_seconds)}`)));
  });
  $("timeline").replaceChildren(...parts);
}

// One of each detail first, then the rest.
function sample(peers) {
  const first = new Map([...peers].reverse().map((peer) => [peer.detail, peer]));
  const repeats = (peer) => first.get(peer.detail) !== peer;
  return [...peers].sort((a, b) => repeats(a) - repeats(b)).slice(0, ROWS_PER_STATE);
}

// The rarest trouble first: it is the easiest to overlook.
function drawAbsent(states) {
  const troubles = states.filter(([state]) => state !== "ready" && state !== "unknown").reverse();
  const listed = troubles.flatMap(([, peers]) => (group.size > TILES_UP_TO ? sample(peers) : peers));
  const total = troubles.reduce((sum, [, peers]) => sum + peers.length, 0);
  $("absent").hidden = !listed.length;
  say("unlisted", listed.length < total ? `${listed.length} of ${total}; the grid has them all` : "");
  show($("rows"), listed.map((peer) => html("tr", {},
    html("td", {}, `${peer.rank}`),
    html("td", { "data-state": peer.reason }, words(peer.reason)),
    ...[duration(peer.for_seconds), peer.host, peer.address, peer.node, peer.detail]
      .map((text) => html("td", {}, text ?? "–")))));
}

function draw() {
  const states = byState();
  main.hidden = false;
  drawVerdict(states);
  drawProblems();
  drawGrid(states);
  drawPointed();
  drawTimeline();
  drawAbsent(states);
}

async function refresh() {
  let answered = false;
  try {
    const response = await fetch("peers", { cache: "no-store", signal: AbortSignal.timeout(10_000) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    group = await response.json();
    answeredAt = new Date();
    answered = true;
  } catch {
    const age = answeredAt ? ` This is what it said at ${answeredAt.toLocaleTimeString()}.` : "";
    say("offline", `The sidecar does not answer: has the pod or the port-forward ended?${age}`);
    document.title = "No answer · Muster";
  }
  $("offline").hidden = answered;
  main.classList.toggle("stale", !answered);
  if (answered) draw();
}

// A forgotten tab should cost the leader little.
let timer = null;
async function keepUp() {
  timer = null;
  try {
    await refresh();
  } finally {
    timer = setTimeout(keepUp, document.hidden ? 30_000 : 1000 + (group?.size ?? 0));
  }
}

document.addEventListener("visibilitychange", () => {
  if (document.hidden || timer === null) return;
  clearTimeout(timer);
  keepUp();
});
$("grid").addEventListener("pointerover", (event) => {
  pointedRank = event.target.closest("[data-rank]")?.dataset.rank ?? pointedRank;
  drawPointed();
});
addEventListener("resize", () => group && drawTimeline());
keepUp();
