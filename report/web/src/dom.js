// Builds elements. Strings become text nodes and are never parsed, so users' SQL stays text.
/* exported html, svg, byId, badge, hue, fill */

/**
 * @param {string} tag
 * @param {string} classes
 * @param {...(Node | string)} children
 */
function html(tag, classes, ...children) {
  const element = document.createElement(tag);
  element.className = classes;
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, String(value));
  }
  element.append(...children);
  return element;
}

/** @param {string} id */
function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * A client's name, in its colour.
 * @param {string[]} clients
 * @param {number} client
 */
function badge(clients, client) {
  return html("span", `badge ${hue(client)}`, clients[client]);
}

/** @param {number} client */
function hue(client) {
  return `hue${client % 6}`;
}

/**
 * Fills the body of a titled section, or hides the section if there is nothing to put in it.
 * @param {string} id
 * @param {Node[]} children
 */
function fill(id, children) {
  const section = byId(id);
  section.hidden = children.length === 0;
  section.lastElementChild?.replaceChildren(...children);
}
