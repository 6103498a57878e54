// Scenarios against engines and levels. Tab stops at one cell, and the arrow keys reach the others.

import { button, html, pane, set } from "./dom.js";

/** @type {Record<string, [down: number, right: number]>} */
const DIRECTIONS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/**
 * @param {Grid} grid
 * @param {(exhibit: number) => void} open
 */
export function createMatrix({ targets, rows }, open) {
  /** @type {HTMLButtonElement[]} By the position of the exhibit that each opens. */
  const openers = [];
  /** @type {(row: GridRow, column: number) => HTMLElement} */
  const drawCell = ({ scenario, cells }, column) => {
    const [{ tone, text }, exhibit] = cells[column];
    if (exhibit === null) return html("td", tone, text);
    const label = `${text}: ${scenario} on ${targets[column].join(" at ")}`;
    openers[exhibit] = set(
      button("", () => open(exhibit), text),
      { "aria-label": label, tabindex: -1 },
    );
    return html("td", tone, openers[exhibit]);
  };
  const draw = rows.length === 1 && isEveryLevel(targets) ? drawByServer : drawByScenario;
  const table = draw({ targets, rows }, drawCell);
  if (openers.length) openers[0].tabIndex = 0;

  table.addEventListener("focusin", ({ target }) => {
    for (const opener of openers) opener.tabIndex = opener === target ? 0 : -1;
  });
  table.addEventListener("keydown", (event) => {
    const cell = /** @type {Element} */ (event.target).closest("td");
    if (!cell || !Object.hasOwn(DIRECTIONS, event.key) || event.altKey || event.metaKey) return;
    event.preventDefault();
    neighbour(table, cell, DIRECTIONS[event.key])?.focus();
  });
  const element = set(pane("Matrix", table), { class: "pane matrix" });
  if (openers.length) element.tabIndex = -1;
  return { element, openers };
}

/**
 * The nearest cell in this direction that can be opened.
 * @param {HTMLTableElement} table
 * @param {HTMLTableCellElement} from
 * @param {[number, number]} direction
 */
function neighbour(table, from, [down, right]) {
  const { rowIndex } = /** @type {HTMLTableRowElement} */ (from.parentElement);
  for (let far = 1; ; far++) {
    const cell = table.rows[rowIndex + far * down]?.cells[from.cellIndex + far * right];
    const opener = cell?.querySelector("button");
    if (!cell || opener) return opener;
  }
}

/**
 * @param {Grid} grid
 * @param {(row: GridRow, column: number) => HTMLElement} drawCell
 */
function drawByScenario({ targets, rows }, drawCell) {
  const servers = distinct(targets, 0).map((server) => {
    const colspan = targets.filter(([own]) => own === server).length;
    return set(html("th", "", html("span", "", server)), { scope: "colgroup", colspan });
  });
  const levels = targets.map(([, level]) => drawHeader("col", level));
  const body = rows.map((row) => {
    const [topic, summary] = [html("small", "", row.topic), html("small", "summary", row.summary)];
    const name = drawHeader("row", row.scenario, topic, summary);
    return html("tr", "", name, ...targets.map((_, column) => drawCell(row, column)));
  });
  const head = [servers, levels].map((cells) => html("tr", "", html("td", ""), ...cells));
  return html("table", "", html("thead", "", ...head), html("tbody", "", ...body));
}

/**
 * One scenario alone reads better with a row for each server.
 * @param {Grid} grid
 * @param {(row: GridRow, column: number) => HTMLElement} drawCell
 */
function drawByServer({ targets, rows: [row] }, drawCell) {
  const levels = distinct(targets, 1);
  const body = distinct(targets, 0).map((server, at) => {
    const cells = levels.map((_, level) => drawCell(row, at * levels.length + level));
    return html("tr", "", drawHeader("row", server), ...cells);
  });
  const head = html("tr", "", html("td", ""), ...levels.map((level) => drawHeader("col", level)));
  const caption = html("caption", "", [row.scenario, row.topic].filter(Boolean).join(": "));
  return html("table", "", caption, html("thead", "", head), html("tbody", "", ...body));
}

/**
 * @param {"row" | "col"} scope
 * @param {...(Node | string)} children
 */
function drawHeader(scope, ...children) {
  return set(html("th", "", ...children), { scope });
}

/** @param {Grid["targets"]} targets */
function isEveryLevel(targets) {
  return targets.length === distinct(targets, 0).length * distinct(targets, 1).length;
}

/**
 * @param {Grid["targets"]} targets
 * @param {0 | 1} part The server, or the level.
 */
function distinct(targets, part) {
  return [...new Set(targets.map((target) => target[part]))];
}
