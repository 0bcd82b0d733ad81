// The controls of a list: its chart, its period and its ticks.

// A chart is one stop for Tab, and the arrow keys move along its bars.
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

// A period and dates would both apply, so choosing one drops the other.
document.addEventListener("input", ({ target: { form, name, value } }) => {
  if (!value || !form?.matches(".run-filters")) return;
  const { within, since, until } = form.elements;
  if (name === "within") since.value = until.value = "";
  if (name === "since" || name === "until") within.value = "";
});

// A table's first tick ticks all its rows.
document.addEventListener("change", ({ target }) => {
  const table = target.closest("table");
  const every = table?.querySelector("[data-select-all]");
  if (!every) return;
  const ticks = [...table.querySelectorAll("[data-select]")];
  if (target === every) for (const tick of ticks) tick.checked = every.checked;
  else every.checked = ticks.every((tick) => tick.checked);
});

// Coming Back, a browser would restore ticks by their place, where another run may be by now. Their forms forbid that
// with autocomplete="off", and the history keeps them by value.
const rowTicks = () => [...document.querySelectorAll("[data-row-tick]")];
const keyOf = (tick) => `${tick.name}=${tick.value}`;
const rememberTicks = () => history.replaceState({ ticked: rowTicks().filter((tick) => tick.checked).map(keyOf) }, "");

document.addEventListener("change", ({ target }) => target.matches("[data-row-tick], [data-select-all]") && rememberTicks());
document.addEventListener("reset", () => setTimeout(rememberTicks)); // The event comes before the reset.
const ticked = new Set(history.state?.ticked);
for (const tick of rowTicks()) tick.checked ||= ticked.has(keyOf(tick));
