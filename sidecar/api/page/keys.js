// The grid is one stop for the Tab key, and the arrows move within it.
import { $ } from "./dom.js";
import { cells } from "./grid.js";

function stepFor(key) {
  const row = cells.filter((cell) => Math.abs(cell.offsetTop - cells[0].offsetTop) < 4).length;
  return {
    ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row,
    PageUp: -8 * row, PageDown: 8 * row, Home: -Infinity, End: Infinity,
  }[key];
}

$("grid").addEventListener("keydown", (event) => {
  const step = stepFor(event.key), next = Number(event.target.dataset.rank) + step;
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const arrow = event.key.startsWith("Arrow"); // it stops at the edge, and keeps its column
  cells[arrow ? next : Math.max(0, Math.min(cells.length - 1, next))]?.focus();
});

$("grid").addEventListener("focusin", ({ target }) => {
  $("grid").querySelector('[tabindex="0"]').tabIndex = -1;
  target.tabIndex = 0;
});
