// Small comforts on pages that work without them: dialogs, menus and copying.

import "./keys.js";
import "./lists.js";
import "./live.js";
import { localise } from "./times.js";

document.documentElement.classList.add("scripted");
const dialog = document.getElementById("dialog");

document.addEventListener("htmx:afterSwap", ({ detail }) => {
  if (detail.target !== dialog) return;
  localise(dialog);
  if (!dialog.open) dialog.showModal();
});

// An answer that is a whole page (signed out, forbidden, a fault) belongs in the window and not in the dialog.
document.addEventListener("htmx:beforeSwap", (event) => {
  const { xhr, requestConfig } = event.detail;
  if (!/^\s*<!doctype/i.test(xhr.responseText)) return;
  event.preventDefault();
  if (requestConfig.verb === "get" || xhr.status === 200) location.assign(xhr.responseURL);
  else complain(`The server answered ${xhr.status}. Reload the run to see whether anything was recorded.`);
});

document.addEventListener("htmx:sendError", () =>
  complain("The server did not answer. Reload the run to see whether anything was recorded."),
);

function complain(text) {
  dialog.querySelector(":scope > .notice")?.remove();
  dialog.prepend(Object.assign(document.createElement("p"), { className: "notice tone-bad", role: "alert", textContent: text }));
  if (!dialog.open) dialog.showModal();
}

dialog.addEventListener("close", () => dialog.replaceChildren());

async function copy(button) {
  const { copy: source, copyLink } = button.dataset;
  const text = copyLink ? new URL(copyLink, location).href : document.getElementById(source).textContent;
  // Browsers offer the clipboard only over HTTPS and on localhost.
  if (!navigator.clipboard) return prompt("Copy this:", text);
  await navigator.clipboard.writeText(text);
  const words = (button.dataset.words ??= button.textContent);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = words), 1500);
}

document.addEventListener("click", (event) => {
  const { target } = event;
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(target) || target.closest("a")) menu.open = false;
  }
  if (target.matches("[data-copy], [data-copy-link]")) copy(target);
  if (target.matches("dialog [data-cancel]")) {
    event.preventDefault();
    dialog.close();
  }
});

// A plan that no longer matches the fields above it must not be approved.
document.addEventListener("input", ({ target: { form } }) => {
  const approval = document.getElementById(form?.dataset.outdates);
  if (!approval) return;
  approval.querySelector(".outdated").hidden = false;
  approval.querySelector("button").disabled = true;
});

// Coming Back, a browser shows a form as it was left, above the rows of the address that it was opened with.
addEventListener("pageshow", ({ persisted }) => {
  for (const form of persisted ? document.querySelectorAll("form[data-mirrors-address]") : []) {
    form.reset();
    form.removeAttribute("data-touched");
  }
});
// The button that approves many runs counts only those that are not left out. Back restores ticks without an event.
function countApproving() {
  const words = document.getElementById("approving");
  if (!words) return;
  const runs = document.querySelectorAll("#going [name=leave]:not(:checked)").length;
  words.textContent = `${runs.toLocaleString("en")} run${runs === 1 ? "" : "s"}`;
}
document.addEventListener("change", countApproving);
addEventListener("pageshow", () => setTimeout(countApproving));

// An address that names a step opens at that step, unless the panel is above the timeline, as on a phone.
if (new URLSearchParams(location.search).has("step") && matchMedia("(min-width: 981px)").matches) {
  document.querySelector(".step[aria-current]")?.scrollIntoView({ block: "nearest" });
}
