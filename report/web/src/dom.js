// Builds elements. Strings become text nodes and are never parsed, so users' SQL stays text.

/** @typedef {Node | string | null | undefined | false} Child What is absent is left out. */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {...Child} children
 */
export function html(tag, classes, ...children) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  return fill(element, ...children);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(set(element, attributes), ...children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, string | number>} attributes
 */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/**
 * Replaces all that is in the element.
 * @template {Element} E
 * @param {E} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => child || []));
  return element;
}

/**
 * One that is `aria-disabled` does nothing, but keeps the focus, which `disabled` would drop.
 * @param {string} classes
 * @param {() => void} act
 * @param {...Child} children
 */
export function button(classes, act, ...children) {
  const element = set(html("button", classes, ...children), { type: "button" });
  element.addEventListener("click", () => element.ariaDisabled === "true" || act());
  return element;
}

/**
 * A box that scrolls by itself, by keyboard too.
 * @param {string} label
 * @param {...Child} children
 */
export function pane(label, ...children) {
  return set(html("div", "pane", ...children), { role: "group", "aria-label": label, tabindex: 0 });
}

/**
 * Scrolls a pane, and not the page, just far enough to show an element. Its top matters most.
 * @param {HTMLElement} box
 * @param {Element} element
 * @param {number} covered How much of the box lies under a header that sticks to its top.
 */
export function reveal(box, element, covered = 0) {
  const [outer, inner] = [box.getBoundingClientRect(), element.getBoundingClientRect()];
  const down = Math.max(0, inner.bottom - outer.top - box.clientHeight + 4);
  box.scrollTop += Math.min(down, inner.top - outer.top - covered - 4);
}

/**
 * A client's name, in its colour.
 * @param {string[]} clients
 * @param {number} client
 */
export function badge(clients, client) {
  return html("span", `badge ${hue(client)}`, clients[client]);
}

/** @param {number} client */
export function hue(client) {
  return `hue${client % 6}`;
}

/** @param {Line} line */
export function drawLine({ tone, text }) {
  return html("p", tone, text);
}

/**
 * A paragraph in which what stands between backticks is code.
 * @param {string} classes
 * @param {string} text
 */
export function prose(classes, text) {
  const parts = text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? html("code", "", part) : part));
  return html("p", classes, ...parts);
}

export function themeButton() {
  const { style } = document.documentElement;
  const toggle = () => {
    const dark = style.colorScheme
      ? style.colorScheme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = dark ? "light" : "dark";
  };
  return set(button("theme", toggle, "◐"), {
    "aria-label": "Light or dark",
    title: "Light or dark",
  });
}
