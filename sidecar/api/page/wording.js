// How states, times and names are put.

export const words = (state) => state.replaceAll("_", " ").replace("dns", "DNS").replace("muster", "Muster");

export function duration(seconds) {
  const whole = Math.floor(seconds);
  if (whole < 120) return `${whole}s`;
  if (whole < 7200) return `${Math.floor(whole / 60)}m`;
  return `${Math.floor(whole / 3600)}h${String(Math.floor((whole % 3600) / 60)).padStart(2, "0")}m`;
}

export const precisely = (seconds) => (seconds < 120 ? `${seconds.toFixed(1)}s` : duration(seconds));

// Names that are too long lose what they all share, which tells none apart: their domain first.
export function shortener(names, room) {
  const split = (name) => name.split(/(?=[.-])/);
  const all = [...new Set(names)].map(split);
  const shared = (index) => all.every((parts) => parts.at(index) === all[0].at(index));
  const spare = Math.min(...all.map((parts) => parts.length)) - 1;
  let head = 0, tail = 0;
  const cut = (parts) =>
    (head ? "…" : "") + parts.slice(head, parts.length - tail).join("").slice(head ? 1 : 0) + (tail ? "…" : "");
  const tooLong = () => all.length > 1 && all.some((parts) => cut(parts).length > room);
  if (tooLong()) while (tail < spare && shared(-1 - tail)) tail++;
  while (tooLong() && head + tail < spare && shared(head)) head++;
  return (name) => cut(split(name));
}
