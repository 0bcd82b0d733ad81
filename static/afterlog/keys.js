// Keyboard triage. An element with `data-key` is pressed, or focused if it is a field. j and k walk a page's rows.

const help = document.getElementById("keys");
const enabled = document.getElementById("keys-enabled");
const isTyping = (element) => element.matches("input:not([type=checkbox], [type=radio]), textarea, select");

// Speech input can fire single keys by accident, so they can be turned off (WCAG 2.1.4). `?` always works.
enabled.checked = localStorage.getItem("afterlog-keys") !== "off";
enabled.addEventListener("change", () => localStorage.setItem("afterlog-keys", enabled.checked ? "on" : "off"));

function walk(by) {
  const rows = [...document.querySelectorAll("main [data-row]")].filter((row) => row.offsetParent);
  const current = document.activeElement.closest("[data-row]") ?? rows.find((row) => row.querySelector(".step[aria-current]"));
  const row = current ? rows[rows.indexOf(current) + by] : rows.at(by > 0 ? 0 : -1);
  if (!row) return document.querySelector(by > 0 ? "#later a" : "#earlier a")?.click();
  const link = row.matches("a") ? row : (row.querySelector("a[href]") ?? row.querySelector("input, button, summary"));
  link?.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
  if (link?.matches(".step")) link.dispatchEvent(new CustomEvent("afterlog:select", { bubbles: true }));
}

function select() {
  const row = document.activeElement.closest("[data-row]");
  row?.querySelector("[data-select]")?.click();
}

function press(key) {
  const element = document.querySelector(`#page [data-key="${CSS.escape(key)}"]`) ?? (key === "/" && document.querySelector("#page [name=q]"));
  if (!element) return false;
  if (element.matches("a, button")) element.click();
  else element.focus();
  element.select?.();
  return true;
}

const moves = { j: () => walk(1), k: () => walk(-1), x: select };

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.metaKey || (event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph")) return;
  if (document.querySelector("dialog[open]")) return;
  if (key === "Escape") {
    for (const menu of document.querySelectorAll(".menu[open]")) menu.open = false;
    // A search field would also empty itself, and lose what was found.
    if (isTyping(target)) event.preventDefault(), target.blur();
    return;
  }
  if (isTyping(target)) return;
  if (key === "?") help.showModal();
  else if (!enabled.checked) return;
  else if (key in moves) moves[key]();
  else if (!press(key)) return;
  event.preventDefault();
});

document.addEventListener("click", ({ target }) => target.closest("[data-show-keys]") && help.showModal());
