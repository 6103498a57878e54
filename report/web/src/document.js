// Draws all that a command has to show. The report and the playground both do so with this.

import { button, fill, html, pane, prose, set } from "./dom.js";
import { createExhibit, drawLesson, drawTerms } from "./exhibit.js";
import { createMatrix } from "./matrix.js";
import { drawLanes, fitLanes } from "./player.js";

/**
 * Where a reader is: at a beat of a schedule, or before any is chosen.
 * @typedef {{exhibit: number, at: number} | null} Place
 */

/**
 * Reads what `spellPlace` writes. Anything else is the start.
 * @param {string | null} text
 * @returns {Place}
 */
export function parsePlace(text) {
  const match = /^(\d+)\.(\d+)$/.exec(text ?? "");
  return match && { exhibit: Number(match[1]), at: Number(match[2]) };
}

/** @param {Place} place */
export function spellPlace(place) {
  return place ? `${place.exhibit}.${place.at}` : "";
}

/**
 * @param {SimdbDocument} source
 * @param {(place: Place, isJump: boolean) => void} onMove A jump is a move that the browser's Back should undo.
 */
export function createDocument(source, onMove) {
  const { exhibits } = source;
  /** @type {(ReturnType<typeof createExhibit> & {index: number}) | null} */
  let open = null;
  const matrix = source.matrix && createMatrix(source.matrix, jump);
  const openers =
    matrix?.openers ?? exhibits.map(({ title }, at) => button("", () => jump(at), title));
  const list = set(html("div", "openers", ...(matrix ? [] : openers)), {
    role: "group",
    "aria-label": "Schedules",
  });
  const preface = html("div", "", ...source.preface.map((text) => prose("preface", text)));
  const overview = html(
    "div",
    "",
    preface,
    matrix?.element ?? (exhibits.length > 1 && list),
    drawTerms("h2", source.terms),
  );
  const back = !!matrix && button("back", () => jump(null), "‹ Back to the matrix");
  const stage = html("div", "opened");
  const element = html(
    "div",
    "document",
    html("p", "subject", source.subject),
    html("h1", `verdict ${source.verdict.tone}`, source.verdict.text),
    drawLesson(source.lesson),
    overview,
    stage,
    source.steps.length > 0 && drawSteps(source),
    ...source.tables.map(drawTable),
    source.assumptions.length > 0 && drawAssumptions(source.assumptions),
  );

  /** @param {Place} place */
  function go(place) {
    const start = matrix || !exhibits.length ? null : { exhibit: 0, at: 0 };
    const wanted = place && place.exhibit < exhibits.length ? place : start;
    const left = open;
    if (wanted && wanted.exhibit === open?.index) {
      open.player.show(wanted.at);
    } else if (wanted) {
      const { exhibit: index, at } = wanted;
      const onStep = (/** @type {number} */ at) => onMove({ exhibit: index, at }, false);
      open = { ...createExhibit(exhibits[index], { at, onStep }), index };
      fill(stage, back, open.element);
    } else {
      open = null;
      fill(stage);
    }
    if (matrix) overview.hidden = !!open;
    else openers.forEach((opener, at) => (opener.ariaPressed = String(at === open?.index)));
    if (left && !open) openers[left.index].focus();
  }

  /** @param {number | null} exhibit */
  function jump(exhibit) {
    const place = exhibit === null ? null : { exhibit, at: 0 };
    go(place);
    onMove(place, true);
    open?.heading.focus({ preventScroll: true });
    // Left low on the screen, a new schedule would go unnoticed.
    const { top } = stage.getBoundingClientRect();
    if (open && (top < 0 || top > innerHeight / 2)) stage.scrollIntoView();
  }

  return { element, go, bringIntoSight: () => open?.player.keepInSight() };
}

/** @param {SimdbDocument} source */
function drawSteps({ clients, steps }) {
  const beats = steps.map(({ number, ...step }) => ({
    ...step,
    step: number,
    resumed: false,
    results: [],
  }));
  const box = pane("The steps", drawLanes(clients, beats));
  fitLanes(box, clients.length);
  return html("section", "steps", html("h2", "", "The steps, as the file numbers them"), box);
}

/** @param {Table} table */
function drawTable({ title, header, rows }) {
  const head = header.map((name) => set(html("th", "", name), { scope: "col" }));
  const body = rows.map((row) =>
    html("tr", "", ...row.map(({ tone, text }) => html("td", tone, text))),
  );
  const table = html(
    "table",
    "",
    html("thead", "", html("tr", "", ...head)),
    html("tbody", "", ...body),
  );
  return html("section", "facts", html("h2", "", title), pane(title, table));
}

/** @param {string[]} assumptions */
function drawAssumptions(assumptions) {
  const items = assumptions.map((text) => html("li", "", prose("", text)));
  return html("section", "", html("h2", "", "This rests on"), html("ul", "", ...items));
}
