// A chart is one stop for Tab, and the arrow keys move along its bars. A table's first tick ticks all its rows.

const bars = (chart) => [...chart.querySelectorAll("a")];

document.addEventListener("keydown", (event) => {
  const chart = event.target.closest?.("[data-bars]");
  if (!chart || event.altKey || event.ctrlKey || event.metaKey) return;
  const all = bars(chart);
  const at = all.indexOf(event.target);
  // The browser then moves on from the chart's edge.
  if (event.key === "Tab") return all.at(event.shiftKey ? 0 : -1).focus();
  const next = all[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: all.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  next.focus();
});

document.addEventListener("change", ({ target }) => {
  const table = target.closest("table");
  const every = table?.querySelector("[data-select-all]");
  if (!every) return;
  const ticks = [...table.querySelectorAll("[data-select]")];
  if (target === every) for (const tick of ticks) tick.checked = every.checked;
  else every.checked = ticks.every((tick) => tick.checked);
});
