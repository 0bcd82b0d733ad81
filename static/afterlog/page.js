// Small comforts on pages that work without them: dialogs, menus and copying.

import * as drafts from "./drafts.js";
import "./keys.js";
import "./lists.js";
import "./live.js";
import { localise } from "./times.js";

document.documentElement.classList.add("scripted");
const dialog = document.getElementById("dialog");

const scrollers = () => [dialog, ...dialog.querySelectorAll(".picks")];
let place = null;
let answers = Math.floor(Math.random() * 1e12); // No other page has this count, even with the same token.

// The server takes the same fields with the same count for the same form, sent twice.
document.addEventListener("htmx:configRequest", ({ detail }) => (detail.headers["Afterlog-Answers"] = answers));

document.addEventListener("htmx:beforeOnLoad", ({ detail: { xhr, elt, requestConfig } }) => {
  if (requestConfig.verb !== "post" || isPage(xhr)) return;
  if (!xhr.getResponseHeader("HX-Redirect")) answers += 1;
  if (elt.matches("form")) drafts.forget(elt); // It was accepted, or comes back as it was typed.
});

const isPage = (xhr) => /^\s*<!doctype/i.test(xhr.responseText);

document.addEventListener("htmx:beforeSwap", (event) => {
  const { xhr, requestConfig } = event.detail;
  const focus = document.activeElement;
  // A refusal is at the top, and another page of a plan begins there.
  const stays = dialog.open && xhr.status === 200 && requestConfig.elt.matches("form");
  place = stays ? { tops: scrollers().map((one) => one.scrollTop), id: focus.id, name: focus.name, form: focus.form && drafts.nameOf(focus.form) } : null;
  if (!isPage(xhr)) return;
  // An answer that is a whole page (signed out, forbidden, a fault) belongs in the window and not in the dialog.
  event.preventDefault();
  if (requestConfig.verb === "get" || xhr.status === 200) return location.assign(xhr.responseURL);
  answers += 1;
  if (xhr.status === 403 && xhr.responseText.includes("data-unsent")) return renew(requestConfig.elt.closest("form"));
  complain(`The server answered ${xhr.status}. Reload the run to see whether anything was recorded.`);
});

// Signing in again, in another tab, has replaced the cookie that the form's token was made from.
function renew(form) {
  form.elements.csrfmiddlewaretoken.value = `${document.cookie.match(/afterlog_csrf=(\w+)/)?.[1]}`;
  complain("You have signed in again since this form was opened, so nothing was changed. Send it again.");
}

document.addEventListener("htmx:afterSwap", ({ detail }) => {
  if (detail.target !== dialog) return;
  localise(dialog);
  drafts.restore(dialog);
  if (!dialog.open) dialog.showModal();
  if (!place) return;
  dialog.querySelector("[autofocus]")?.removeAttribute("autofocus");
  const isIt = (field) => (place.id ? field.id === place.id : field.name === place.name && drafts.nameOf(field.form) === place.form);
  ([...dialog.querySelectorAll("form [name]")].find(isIt) ?? dialog.querySelector("h1"))?.focus({ preventScroll: true });
  scrollers().forEach((one, index) => (one.scrollTop = place.tops[index] ?? 0));
});

document.addEventListener("htmx:sendError", () =>
  complain("The server did not answer. Reload the run to see whether anything was recorded."),
);

function complain(text) {
  dialog.querySelector(":scope > .notice")?.remove();
  dialog.prepend(Object.assign(document.createElement("p"), { className: "notice tone-bad", role: "alert", textContent: text }));
  if (!dialog.open) dialog.showModal();
}

dialog.addEventListener("close", () => {
  drafts.forget(dialog);
  dialog.replaceChildren();
});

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
