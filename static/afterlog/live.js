// Keeps a page current, and follows `data-quick` links and search forms without a reload.
// <main data-live="URL" data-version="V" data-every="SECONDS">: the URL answers 204 while V is still current.

import { morph } from "./morph.js";
import { localise } from "./times.js";

const PATIENCE_MS = 15000;
const TYPING_MS = 250;
const main = () => document.querySelector("main");
let state = "Live";
let paused = false;
let pending = null;
let wanted = null;
let typing = null;

function show(next) {
  state = next;
  label(document);
}

function label(root) {
  const button = root.getElementById("pulse");
  if (button) button.textContent = button.dataset.state = paused && state === "Live" ? "Paused" : state;
}

// Resolves to whether the page now shows `url`. A later call cancels an earlier one, so a slow poll cannot undo a click.
async function load(url, headers = {}) {
  pending?.abort();
  const request = (pending = new AbortController());
  const timer = setTimeout(() => request.abort(), PATIENCE_MS);
  try {
    const response = await fetch(url, { headers, signal: request.signal });
    if (response.redirected && new URL(response.url).pathname === document.body.dataset.signIn) {
      show("Signed out");
      return false;
    }
    if (response.redirected) location.assign(response.url);
    else if (response.status === 200) apply(await response.text());
    show(response.ok ? "Live" : [403, 404].includes(response.status) ? "No access" : "Offline");
    return response.ok;
  } catch {
    if (pending === request) show("Offline");
    return pending !== request;
  } finally {
    clearTimeout(timer);
    if (pending === request) pending = null;
  }
}

function apply(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  localise(fresh);
  label(fresh);
  document.title = fresh.title;
  // A tick follows its row's key, since the row itself is replaced when it folds into an incident or changes section.
  const ticked = new Set([...document.querySelectorAll("[data-select]:checked")].map((box) => box.dataset.select));
  morph(document.getElementById("page"), fresh.getElementById("page"));
  for (const box of document.querySelectorAll("[data-select]")) {
    if (box.dataset.select && ticked.has(box.dataset.select)) box.checked = true;
  }
  htmx.process(main());
}

function startsInView(element) {
  const { top } = element.getBoundingClientRect();
  return top >= 0 && top < innerHeight - 40;
}

async function poll() {
  const { live, version = "", every } = main().dataset;
  if (!live) return;
  if (!paused && !pending && !document.hidden) await load(live, { "Afterlog-Version": version });
  setTimeout(poll, every * 1000);
}

// Resolves to whether `url` is still what the reader last asked for.
async function go(url) {
  wanted = url;
  const shown = await load(url);
  if (wanted !== url) return false;
  if (shown) history.replaceState(null, "", url.pathname + url.search);
  // Out of reach, the browser would put its error page in place of this one, and of what is typed in it.
  else if (state !== "Offline") location.assign(url);
  return shown;
}

async function follow(link, reveal) {
  const url = new URL(link.getAttribute("href"), location);
  if (!(await go(url))) return;
  const field = document.querySelector("form[data-quick] [type=search]");
  if (field && field !== document.activeElement) field.value = field.defaultValue;
  const element = reveal && document.querySelector(reveal);
  if (element && !startsInView(element)) element.scrollIntoView({ block: element.matches(".step") ? "center" : "nearest" });
  // j and k go on from the focus, so it follows a jump.
  const step = { "#earlier": "#rows .step", "#later": "#rows li:nth-last-child(1 of [data-row]) .step" }[reveal];
  const next = step ? document.querySelector(step) : element?.matches?.(".step") && element;
  if (next) next.focus({ preventScroll: true });
  if (url.hash === "#repair") document.querySelector("#panel [name=verdict]")?.focus();
}

function search(form) {
  clearTimeout(typing);
  const fields = [...new FormData(form)].filter(([, value]) => value);
  go(new URL(`${form.action}?${new URLSearchParams(fields)}`));
}

document.addEventListener("click", (event) => {
  if (event.target.id === "pulse") {
    paused = !paused;
    return show(state);
  }
  const link = event.target.closest("a[data-quick]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  follow(link, link.dataset.quick);
});

document.addEventListener("afterlog:select", ({ target }) => follow(target));

document.addEventListener("submit", (event) => {
  // An upload makes runs before it is answered. A poll that opened one would drop that answer.
  if (event.target.enctype === "multipart/form-data") {
    paused = true;
    pending?.abort();
    show(state);
  }
  if (!event.target.matches("form[data-quick]")) return;
  event.preventDefault();
  search(event.target);
});

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.matches("[data-quick]")) return;
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_MS, form);
});

setTimeout(poll, 1000);
