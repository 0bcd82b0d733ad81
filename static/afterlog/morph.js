// Brings a part of the page up to date in place. Nodes that stay are never replaced, so the scroll position, the
// focus and selected text stay too. Elements with an id are matched by it, and the rest by their order.

const isSame = (a, b) => a.nodeName === b.nodeName && (a.id ?? "") === (b.id ?? "");

// A `data-keep` element is left alone once someone works in it. Its hidden fields then still say what they saw.
// So is any form that has been sent: with a new token, a second tap would be a new form.
const sent = new WeakSet();
const isInUse = (element) =>
  sent.has(element) ||
  element.matches("[data-keep]") &&
  (element.hasAttribute("data-touched") || document.activeElement?.matches("input, textarea, select") && element.contains(document.activeElement));

function copyAttributes(old, fresh) {
  // Whether a menu is open is the reader's choice.
  const isOurs = (name) => !(name === "open" && old.nodeName === "DETAILS");
  for (const name of old.getAttributeNames().filter(isOurs)) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (isOurs(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (isInUse(old)) return;
  copyAttributes(old, fresh);
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const byId = new Map();
  for (const child of [...old.children].filter((child) => child.id)) {
    if (wanted.has(child.id)) byId.set(child.id, child);
    else child.remove();
  }
  let cursor = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const match = child.id ? byId.get(child.id) : cursor;
    if (!match || !isSame(match, child)) {
      old.insertBefore(child, cursor);
      continue;
    }
    // Dropping what lies between, and not moving the match, keeps the focus inside it.
    while (cursor !== match && !cursor.id) cursor = drop(cursor);
    if (cursor === match) cursor = cursor.nextSibling;
    else old.insertBefore(match, cursor);
    morph(match, child);
  }
  while (cursor) cursor = drop(cursor);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

document.addEventListener("input", ({ target }) => target.closest("[data-keep]")?.setAttribute("data-touched", ""));
document.addEventListener("submit", ({ target }) => target.matches("[method=post]:not([hx-post])") && sent.add(target));
