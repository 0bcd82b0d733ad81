// Lists what is off the screen, overlaps or breaks inside a word, on the page as it is laid out now.
(textScale) => {
  const SLACK = 1.5; // Pixels, for borders and rounding.
  const CONTROLS = "button, .button, .chip, summary, select, textarea, input, nav a, .menu a";
  const faults = new Set();
  const width = document.documentElement.clientWidth;
  const root = document.querySelector("dialog[open]") ?? document.body;
  const all = (selector, within = root) => [...within.querySelectorAll(selector)];
  const ruler = document.createElement("canvas").getContext("2d");
  const name = (element) => `<${element.localName} class="${element.getAttribute("class") ?? ""}">${element.textContent.trim().slice(0, 30)}`;

  // As a phone's setting for large text does: letters and lines grow, and lengths in pixels do not.
  const elements = all("*");
  for (const element of elements) element.style.fontSize = element.style.lineHeight = "";
  const sizes = elements.map((element) => ((style) => [style.fontSize, style.lineHeight])(getComputedStyle(element)));
  elements.forEach(({ style }, index) => {
    const [size, line] = sizes[index].map((length) => parseFloat(length) * textScale);
    Object.assign(style, { fontSize: `${size}px`, lineHeight: line ? `${line}px` : "" });
  });
  for (const details of all("details")) details.open = !details.matches(".menu");

  // What is left of a rectangle inside the boxes that clip or scroll it.
  function seen(element, { left, right, top, bottom }) {
    for (let box = element; box && box !== root; box = box.parentElement) {
      if (getComputedStyle(box).overflowX === "visible") continue;
      const edge = box.getBoundingClientRect();
      [left, right] = [Math.max(left, edge.left), Math.min(right, edge.right)];
      [top, bottom] = [Math.max(top, edge.top), Math.min(bottom, edge.bottom)];
    }
    return right - left > SLACK && bottom - top > SLACK ? { element, left, right, top, bottom } : null;
  }

  function rectangles(node, start = 0, end = node.length) {
    const range = new Range();
    range.setStart(node, start);
    range.setEnd(node, end);
    return [...range.getClientRects()].filter((one) => one.width);
  }

  // These float above the page on purpose.
  function layer(element) {
    const floats = element.matches(".menu > div, .keyed > kbd") || /fixed|sticky/.test(getComputedStyle(element).position);
    return floats || element === root ? element : layer(element.parentElement);
  }

  function checkWords(node) {
    for (const { 0: word, index } of node.data.matchAll(/(?<!\S)[A-Za-z]{2,14}(?![^\s.,:])/g)) {
      const parts = rectangles(node, index, index + word.length);
      if (parts.some((part) => part.top > parts[0].top + parts[0].height / 2)) faults.add(`"${word}" is broken in ${name(node.parentElement)}`);
    }
  }

  function check(part) {
    const pieces = [];
    const isOff = ({ left, right }) => left < -SLACK || right > width + SLACK;
    for (const element of all(`${CONTROLS}, .badge, .tag, .strip`, part).filter((one) => one.checkVisibility())) {
      if (element.matches(CONTROLS) && isOff(element.getBoundingClientRect())) faults.add(`${name(element)} is off the screen`);
      pieces.push(...[...element.getClientRects()].map((one) => seen(element, one)));
    }
    const walker = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
    for (let node; (node = walker.nextNode()); ) {
      const element = node.parentElement;
      if (!node.data.trim() || !element.checkVisibility({ visibilityProperty: true })) continue;
      // A line's rectangle has room above and below its letters, which close lines share.
      const lines = rectangles(node).map(({ left, right, top, bottom, height }) =>
        seen(element, { left, right, top: top + height / 5, bottom: bottom - height / 5 }),
      ).filter(Boolean);
      const box = element.closest(".button, .chip, .badge, .card")?.getBoundingClientRect();
      if (lines.some(isOff)) faults.add(`${name(element)} is off the screen`);
      else if (box && lines.some((one) => one.left < box.left - SLACK || one.right > box.right + SLACK)) faults.add(`${name(element)} spills out of its box`);
      if (lines.length > 1 && !element.closest("code, pre, .mono")) checkWords(node);
      pieces.push(...lines);
    }
    // A table that has become cards draws its headings, which are not text nodes, from this attribute.
    for (const cell of all("[data-label]", part)) {
      const { content, fontSize, fontFamily } = getComputedStyle(cell, "::before");
      ruler.font = `${parseFloat(fontSize) * textScale}px ${fontFamily}`;
      const broken = content !== "none" && cell.dataset.label.split(" ").find((word) => ruler.measureText(word).width > cell.clientWidth);
      if (broken) faults.add(`"${broken}" is broken in ${name(cell)}`);
    }
    const shown = pieces.filter(Boolean).sort((a, b) => a.top - b.top);
    shown.forEach((a, index) => {
      for (const b of shown.slice(index + 1)) {
        if (b.top >= a.bottom - SLACK) break;
        const meet = Math.min(a.right, b.right) - Math.max(a.left, b.left) > SLACK;
        const nested = a.element.contains(b.element) || b.element.contains(a.element);
        if (meet && !nested && layer(a.element) === layer(b.element)) faults.add(`${name(a.element)} overlaps ${name(b.element)}`);
      }
    });
  }

  check(root);
  if (document.documentElement.scrollWidth > width) faults.add("the page scrolls sideways");
  for (const menu of all(".menu")) {
    menu.open = true;
    check(menu);
    menu.open = false;
  }
  return [...faults];
}
