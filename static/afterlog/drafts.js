// Keeps what was typed in a form that is drawn again before it has been accepted.
// A reason outlives any redrawing. Other fields come back only to a form that the server could not take, as when the
// session had ended: elsewhere, an edited setting would pass for a saved one.

const STORE = "afterlog-drafts";
const LIFETIME_MS = 15 * 60 * 1000;
const PROSE = ["reason", "why", "result"];
const { user, signIn } = document.body.dataset;
const isDetour = location.pathname === signIn || Boolean(document.querySelector("[data-unsent]"));

function read(storage) {
  const stored = Object.entries(JSON.parse(storage.getItem(STORE)) ?? {});
  return stored.filter(([, draft]) => Date.now() - draft.at < LIFETIME_MS);
}

function write(storage, entries) {
  if (entries.length) storage.setItem(STORE, JSON.stringify(Object.fromEntries(entries)));
  else storage.removeItem(STORE);
}

const drafts = new Map([...read(localStorage), ...read(sessionStorage)]);
const posts = (form) => form?.getAttribute("method") === "post";

export function nameOf(form) {
  const url = new URL(form.getAttribute("action") ?? "", location);
  // These only choose what a preview shows. The rest of an address says what the form is about.
  const about = form.elements.digest || form.elements.digests ? [] : [...url.searchParams].filter(([name]) => name !== "sent");
  const row = [...form.querySelectorAll("[type=hidden]:is([name=user], [name=channel]), button[name=do]")].map((one) => one.value);
  return JSON.stringify([user, url.pathname, about, form.getAttribute("id"), row]);
}

// No secret is stored, and a box that confirms something must be ticked anew.
const fields = (form) =>
  [...form.elements].filter(
    (field) =>
      field.name === "seen" ||
      (field.name && !field.matches("button, [type=hidden], [type=password], [type=file], [data-secret], [data-confirms], [type=checkbox][required]")),
  );
const isTick = (field) => field.matches("[type=checkbox], [type=radio]");
const keyOf = (field) => (isTick(field) ? `${field.name}=${field.value}` : field.name);

function remember(form, isSent = false) {
  if (!user || !posts(form)) return;
  const values = Object.fromEntries(fields(form).map((field) => [keyOf(field), isTick(field) ? field.checked : field.value]));
  drafts.set(nameOf(form), { values, isSent, isWhole: Boolean(form.closest("dialog")), at: Date.now() });
}

export function restore(root) {
  for (const form of [...root.querySelectorAll("form")].filter(posts)) {
    const draft = drafts.get(nameOf(form));
    if (!draft) continue;
    for (const field of fields(form).filter((field) => keyOf(field) in draft.values)) {
      if (draft.isWhole || (PROSE.includes(field.name) && !field.value)) field[isTick(field) ? "checked" : "value"] = draft.values[keyOf(field)];
    }
    form.closest("[data-keep]")?.setAttribute("data-touched", "");
    if (draft.isStranded) {
      const textContent = "What you had typed is back in the form. Send it if you still mean to.";
      form.before(Object.assign(document.createElement("p"), { className: "notice tone-doubt", role: "status", textContent }));
    }
    remember(form);
  }
}

export function forget(root) {
  for (const form of root.matches("form") ? [root] : root.querySelectorAll("form")) drafts.delete(nameOf(form));
}

document.addEventListener("input", ({ target }) => remember(target.form));
document.addEventListener("submit", ({ target }) => {
  if (target.matches("[data-signs-out]")) drafts.clear();
  else remember(target, !target.hasAttribute("hx-post"));
}, true);
document.addEventListener("click", ({ target }) => target.matches("[data-cancel]") && forget(target.closest(".sheet") ?? document.body));
addEventListener("pagehide", () => write(sessionStorage, [...drafts]));

// Back from the browser's own error page finds a form that never arrived.
const cameBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
for (const [name, draft] of drafts) {
  if (isDetour) Object.assign(draft, { isSent: false, isWhole: true, isStranded: true });
  else if (draft.isSent && !cameBack) drafts.delete(name);
  else if (!draft.isStranded) Object.assign(draft, { isSent: false, isWhole: false });
}
// A sign-in link opens in another tab.
write(localStorage, isDetour ? [...drafts] : user ? [] : read(localStorage));
if (!isDetour) restore(document);
