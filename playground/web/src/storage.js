// What the browser keeps between visits. Where its user forbids that, the address still holds the work.

/** @typedef {"address" | "draft" | `broken ${number}` | `solved ${number}`} Key */

/** @type {Map<Key, string>} */
const thisVisit = new Map();

/** @param {Key} key */
export function recall(key) {
  try {
    return thisVisit.get(key) ?? localStorage.getItem(`simdb ${key}`);
  } catch {
    return null;
  }
}

/**
 * @param {Key} key
 * @param {string} value
 */
export function remember(key, value) {
  thisVisit.set(key, value);
  try {
    localStorage.setItem(`simdb ${key}`, value);
  } catch {
    // It is forbidden, or full.
  }
}
