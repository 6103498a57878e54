// Draws the inside of the engine after one step: row versions, locks and waits.

import { badge, html, hue } from "./dom.js";
import { drawGraph } from "./graph.js";

/**
 * Versions that the scene `before` lacks, or shows otherwise, are marked as changed.
 * @param {Scene} scene
 * @param {Scene | undefined} before
 * @param {string[]} clients
 */
export function drawVersions(scene, before, clients) {
  /** @param {Version} version */
  const identity = ({ values, writer, committed }) => JSON.stringify([values, writer, committed]);
  return scene.tables.map(({ title, rows, left_out: more }, at) => {
    const known = new Set((before?.tables[at]?.rows ?? rows).flat().map(identity));
    /** @param {Version} version */
    const draw = (version) => drawVersion(version, !known.has(identity(version)), clients);
    return html(
      "div",
      "",
      html("h4", "", title),
      ...rows.map((versions) => html("ol", "chain", ...versions.map(draw))),
      more && html("p", "quiet", more),
      !rows.length && !more && html("p", "quiet", "No rows."),
    );
  });
}

/**
 * @param {Version} version
 * @param {boolean} changed
 * @param {string[]} clients
 */
function drawVersion({ values, writer, committed, seen_by: readers }, changed, clients) {
  const state = committed ? "committed" : "uncommitted";
  return html(
    "li",
    `version ${state} ${writer === null ? "" : hue(writer)} ${changed ? "changed" : ""}`,
    html("code", "", values),
    html("small", "", writer === null ? "from the setup" : `by ${clients[writer]}, ${state}`),
    readers.length
      ? html("small", "", "seen by ", ...readers.map((reader) => badge(clients, reader)))
      : html("small", "", "seen by nobody"),
  );
}

/**
 * @param {Scene} scene
 * @param {Deadlock | undefined} deadlock One that the server has just broken.
 * @param {string[]} clients
 */
export function drawLocks({ lines, locks, locks_left_out: more, waits }, deadlock, clients) {
  const awaitedFirst = locks.toSorted((one, other) => Number(one.granted) - Number(other.granted));
  const cyclic = waits.filter((wait) => isOnCycle(wait, waits));
  return [
    deadlock ? drawVictim(deadlock, clients) : drawCycle(cyclic, clients),
    ...waits
      .filter((wait) => deadlock || !cyclic.includes(wait))
      .map(([waiter, holder]) =>
        html("p", "waiting", badge(clients, waiter), " waits for ", badge(clients, holder)),
      ),
    ...lines.map((line) => drawNumberLine(line, clients)),
    locks.length
      ? html("ul", "held", ...awaitedFirst.map((lock) => drawLock(lock, clients)))
      : html("p", "quiet", "Nobody holds a lock."),
    more && html("p", "quiet", more),
  ];
}

/**
 * @param {[number, number]} wait
 * @param {[number, number][]} waits
 */
function isOnCycle([waiter, holder], waits) {
  const reached = new Set([holder]);
  for (const client of reached) waits.forEach(([from, to]) => from === client && reached.add(to));
  return reached.has(waiter);
}

/**
 * @param {[number, number][]} waits
 * @param {string[]} clients
 */
function drawCycle(waits, clients) {
  return waits.length > 0 && drawWaits(waits, null, clients, "A cycle of waits, not yet broken.");
}

/**
 * @param {Deadlock} deadlock
 * @param {string[]} clients
 */
function drawVictim({ cycle, victim }, clients) {
  /** @type {[number, number][]} */
  const waits = cycle.map((waiter, at) => [waiter, cycle[(at + 1) % cycle.length]]);
  return drawWaits(waits, victim, clients, `Deadlock: ${clients[victim]} is the victim.`);
}

/**
 * @param {[number, number][]} waits
 * @param {number | null} victim
 * @param {string[]} clients
 * @param {string} caption
 */
function drawWaits(waits, victim, clients, caption) {
  const members = [...new Set(waits.flat())].sort((one, other) => one - other);
  const nodes = members.map((client) => ({
    client,
    label: clients[client],
    victim: client === victim,
  }));
  const edges = waits.map(([waiter, holder]) => ({
    from: members.indexOf(waiter),
    to: members.indexOf(holder),
    kind: victim === null ? "waits for" : "waited for",
    marked: victim === null,
  }));
  const spoken = edges.map(
    ({ from, kind, to }) => `${nodes[from].label} ${kind} ${nodes[to].label}`,
  );
  const picture = drawGraph(nodes, edges, spoken.join(", "));
  return html("figure", "deadlock", html("figcaption", "bad strong", caption), picture);
}

/**
 * An index as a line of keys and gaps, with a bar under what each lock covers.
 * @param {NumberLine} line
 * @param {string[]} clients
 */
function drawNumberLine(line, clients) {
  const grid = html("div", "number-line");
  grid.style.setProperty("--slots", String(2 * line.keys.length + 1));
  grid.append(html("span", "gap", "−∞"));
  line.keys.forEach(([key, deleted], at) => {
    const last = at === line.keys.length - 1;
    grid.append(html(deleted ? "del" : "span", "key", key), html("span", "gap", last ? "+∞" : ""));
  });
  for (const { client, mode, granted, first, last } of line.bars) {
    const label = `${clients[client]} ${granted ? "" : "wants "}${mode}`;
    const bar = html("span", `bar ${hue(client)} ${granted ? "" : "wanted"}`, label);
    bar.style.gridColumn = `${first + 1} / ${last + 2}`;
    grid.append(bar);
  }
  return html("div", "", html("h4", "", line.name), grid);
}

/**
 * @param {HeldLock} held
 * @param {string[]} clients
 */
function drawLock({ client, lock, granted, source }, clients) {
  const verb = granted ? " holds " : html("b", "wait", " waits for ");
  return html(
    "li",
    "",
    badge(clients, client),
    verb,
    lock,
    source && html("small", "", ` from ${source}`),
  );
}
