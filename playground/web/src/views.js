// What each tab asks of the models, and how it draws the answer.

import { createDocument, parsePlace, spellPlace } from "../../../report/web/src/document.js";
import { html } from "../../../report/web/src/dom.js";
import { OWN_NAME, spellTarget } from "./address.js";
import { drawFixes } from "./fixes.js";
import { drawGame } from "./game.js";
import { keepDraft } from "./storage.js";

/**
 * @typedef {object} Context
 * @property {Ask} ask
 * @property {() => State} state The present one, which may have moved on since the view was drawn.
 * @property {Update} update
 * @property {() => void} askForHint
 * @property {Question["challenge"]} challenge What the scenario is meant to be the cure of.
 * @property {boolean} hint
 *
 * @typedef {object} Drawn
 * @property {HTMLElement} element
 * @property {(places: string[]) => void} [go] Shows the places that the address holds.
 * @property {() => void} [onShown]
 * @property {{broken?: boolean, attempt?: Line | null, solved?: boolean}} [result] For a challenge.
 */

/** @type {Record<ViewName, {title: string, draw: (context: Context) => Promise<Drawn>}>} */
export const TABS = {
  explore: { title: "Try every schedule", draw: explore },
  run: { title: "Run the steps in the order of the file", draw: run },
  play: { title: "Choose who goes next", draw: play },
  fix: { title: "Find the smallest changes that make it right", draw: fix },
  compare: { title: "Two engines or levels, side by side", draw: compare },
  matrix: { title: "Every engine at every level", draw: matrix },
};

/** @param {State} state */
function question({ scenario, target }) {
  return { scenario, target: spellTarget(target) };
}

/**
 * @param {SimdbDocument} source
 * @param {Context} context
 * @param {number} slot Which of the address's places is this document's.
 */
function placed(source, { state, update }, slot = 0) {
  const { element, go, bringIntoSight } = createDocument(source, (place, isJump) => {
    const places = [...state().places];
    places[slot] = spellPlace(place);
    update({ places }, isJump);
  });
  return {
    element,
    go: (/** @type {string[]} */ places) => go(parsePlace(places[slot])),
    // A link to a step opens on that step.
    onShown: () => void (state().places[slot] && bringIntoSight()),
  };
}

/** @param {Context} context */
async function explore(context) {
  const { ask, state, challenge } = context;
  const { document, ...result } = await ask("explore", { ...question(state()), challenge });
  return { ...placed(document, context), result };
}

/** @param {Context} context */
async function run(context) {
  return placed(await context.ask("run", question(context.state())), context);
}

/** @param {Context} context */
async function matrix(context) {
  return placed(await context.ask("matrix", question(context.state())), context);
}

/** @param {Context} context */
async function play({ ask, state, update, askForHint, hint }) {
  const asked = state().moves;
  const { position, moves: made } = await ask("play", { ...question(state()), moves: asked, hint });
  // Another engine or an edit may have cut the game short. A quick click builds on one not yet drawn.
  const moves = () => (made < asked.length ? asked.slice(0, made) : state().moves);
  const { element, keepInSight } = drawGame(position, {
    move: (client) => update({ moves: [...moves(), client] }),
    undo: () => update({ moves: moves().slice(0, -1) }),
    restart: () => update({ moves: [] }),
    hint: askForHint,
  });
  const onShown = () => element.contains(document.activeElement) && keepInSight();
  return { element, onShown, result: { broken: position.broken } };
}

/** @param {Context} context */
async function fix({ ask, state, update }) {
  const { scenario, target } = state();
  const asked = question(state());
  const name = scenario.text === null ? OWN_NAME : scenario.name;
  /** @param {Fix} fix */
  const apply = ({ scenario: text, level }) => {
    // The fixes stay on show, dimmed, while those of a newer text are looked for.
    if (JSON.stringify(question(state())) !== JSON.stringify(asked)) return;
    keepDraft(text);
    update(
      { scenario: { name, text }, target: { ...target, level }, view: "explore", lesson: null },
      true,
    );
  };
  return { element: drawFixes(await ask("advise", asked), apply) };
}

/** @param {Context} context */
async function compare(context) {
  const { ask, state } = context;
  const { scenario, target, other } = state();
  const diff = await ask("diff", { ...question(state()), other: spellTarget(other) });
  const sides = [];
  for (const [slot, side] of [target, other].entries()) {
    const { document } = await ask("explore", { scenario, target: spellTarget(side) });
    sides.push(placed({ ...document, lesson: [] }, context, slot));
  }
  const columns = sides.map(({ element }) => element);
  const own = placed({ ...diff, preface: [], lesson: [] }, context, sides.length);
  const goes = [...sides, own].map(({ go }) => go);
  const summary = html("summary", "", "The outcomes that only one of them has");
  const difference = html("details", "difference", summary, own.element);
  difference.open = !!state().places[sides.length];
  return {
    element: html(
      "div",
      "",
      html("h1", `verdict ${diff.verdict.tone}`, diff.verdict.text),
      ...diff.preface.map((text) => html("p", "preface", text)),
      diff.exhibits.length > 0 && difference,
      html("div", "sides", ...columns),
    ),
    go: (/** @type {string[]} */ places) => goes.forEach((go) => go(places)),
  };
}
