// What the browser keeps between visits. Where its user forbids that, the address still holds the work.

/** @typedef {"address" | "drafts" | `broken ${number}` | `solved ${number}`} Key */

const MOST_DRAFTS = 20;

/** @type {Map<Key, string>} What could not be stored. */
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
  try {
    localStorage.setItem(`simdb ${key}`, value);
    thisVisit.delete(key);
  } catch {
    // It is forbidden, or full.
    thisVisit.set(key, value);
  }
}

/**
 * The user's own texts, latest first.
 * @returns {string[]}
 */
export function drafts() {
  return JSON.parse(recall("drafts") ?? "[]");
}

/**
 * @param {string} text
 * @param {string | null} [replaced] What it was before this edit.
 */
export function keepDraft(text, replaced) {
  const others = drafts().filter((draft) => draft !== text && draft !== replaced);
  remember("drafts", JSON.stringify([text, ...others].slice(0, MOST_DRAFTS)));
}
