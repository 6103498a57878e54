// The playground. All its state is one value, which the address holds; each change of it redraws the page.

import { button, fill, html, set, themeButton } from "../../../report/web/src/dom.js";
import { stepByKeys } from "../../../report/web/src/player.js";
import { OWN_NAME, VIEWS, parseAddress, spellAddress } from "./address.js";
import { createCourse } from "./course.js";
import { createEditor } from "./editor.js";
import { Refusal, loadModels } from "./models.js";
import { createScenarioPicker, createTargetPicker } from "./pickers.js";
import { createResult } from "./result.js";
import { recall, remember } from "./storage.js";
import { TABS } from "./views.js";

/** How long typing must pause before a search begins. */
const TYPING_MILLISECONDS = 400;
/** Browsers refuse to change the address many times a second. */
const ADDRESS_MILLISECONDS = 150;

const editor = createEditor(edit);
const result = createResult({ stop, again: () => answer(), goTo });
const models = await loadModels(result.showProgress).catch((error) => {
  fill(document.body, html("p", "bad", `The models could not be loaded: ${error}`));
  throw error;
});
const catalogue = await models.ask("catalogue", {});

let state = parseAddress("", catalogue);
/** What the result part was last asked, and what it drew for that. */
let asked = "";
/** @type {import("./views.js").Drawn | undefined} */
let drawn;
let [typing, addressDue, lastLesson] = [0, 0, 1];

const course = createCourse(catalogue, update, bringForward);
const scenarioPicker = createScenarioPicker(catalogue, (scenario, level) => {
  const target = { ...state.target, level: level ?? state.target.level };
  update({ scenario, target, moves: [], challenge: null, lesson: null }, true);
});
const targetPicker = createTargetPicker(catalogue, ["Engine", "Level"], (target) =>
  update({ target }),
);
const otherPicker = createTargetPicker(catalogue, ["Second engine", "Second level"], (other) =>
  update({ other }),
);
const against = html("div", "against", html("b", "", "Compared with"), otherPicker.element);
const tabs = VIEWS.map((view) => {
  const tab = button("", () => update({ view }, true), view[0].toUpperCase() + view.slice(1));
  return set(tab, { title: TABS[view].title });
});
const [sqlTab, courseTab, resultTab] = [
  button("", () => (update({ lesson: null }), bringForward("side")), "SQL"),
  button("", () => (update({ lesson: lastLesson }), bringForward("side")), "Course"),
  button("result-tab", () => bringForward("result"), "Result"),
];
const copy = button("", copyLink, "Copy link");
const footer = html(
  "div",
  "file",
  button("echo", () => bringForward("result"), result.echo),
  button("", save, "Save"),
);
const sql = html("div", "sql", editor.element, footer);

fill(
  document.body,
  html(
    "header",
    "",
    html("h1", "brand", html("b", "", "simdb"), " playground"),
    scenarioPicker.element,
    targetPicker.element,
    html("div", "sharing", copy, themeButton()),
  ),
  html(
    "main",
    "",
    set(html("nav", "parts tabs", sqlTab, courseTab, resultTab), {
      "aria-label": "Parts of the page",
    }),
    html("div", "side", sql, course.element),
    html(
      "div",
      "answer",
      set(html("nav", "tabs", ...tabs), { "aria-label": "Views" }),
      course.banner,
      against,
      result.element,
    ),
  ),
);
stepByKeys();
addEventListener("hashchange", () => follow(location.hash.slice(1)));
// A lesson's link may lead to the address that the page already has.
course.element.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("a")) bringForward("result");
});
follow(location.hash.slice(1) || (recall("address") ?? ""));

/** @param {string} address */
function follow(address) {
  clearTimeout(addressDue);
  addressDue = 0;
  try {
    const opening = course.openingOf(address);
    state = parseAddress(opening ?? address, catalogue);
    redraw();
    bringForward(opening ? "side" : "result");
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    redraw();
    cancel();
    asked = "";
    result.showProblems(error.problems);
    bringForward("result");
  }
}

/** @type {Update} */
function update(changes, isJump = false) {
  if (isJump && addressDue) writeAddress("replaceState");
  const isSameAnswer = question({ ...state, ...changes }) === question(state);
  state = { ...state, ...(isSameAnswer ? {} : { places: [] }), ...changes };
  if (isJump) writeAddress("pushState");
  else if (!addressDue) throttleAddress();
  redraw();
}

/** @param {"pushState" | "replaceState"} how */
function writeAddress(how) {
  const address = spellAddress(state);
  if (`#${address}` === location.hash) return false;
  history[how](null, "", `#${address}`);
  remember("address", address);
  return true;
}

function throttleAddress() {
  addressDue = writeAddress("replaceState")
    ? window.setTimeout(throttleAddress, ADDRESS_MILLISECONDS)
    : 0;
}

/** @param {string} text */
function edit(text) {
  remember("draft", text);
  const isFirst = state.scenario.text === null;
  cancel();
  typing = window.setTimeout(answer, TYPING_MILLISECONDS);
  result.showProgress();
  // The editor is still in the middle of its own update.
  queueMicrotask(() =>
    update({ scenario: { name: isFirst ? OWN_NAME : state.scenario.name, text } }, isFirst),
  );
}

/**
 * All that the answer depends on.
 * @param {State} state
 */
function question({ scenario, target, view, other, moves, challenge }) {
  return JSON.stringify([
    scenario,
    target,
    view,
    challenge,
    view === "compare" && other,
    view === "play" && moves,
  ]);
}

function redraw() {
  const { scenario, target, view, lesson } = state;
  const server = catalogue.engines.find(({ name }) => name === target.engine)?.server;
  const builtIn = catalogue.scenarios.find(({ name }) => name === scenario.name);
  editor.show(scenario.text ?? builtIn?.texts.find(([own]) => own === server)?.[1] ?? "");
  scenarioPicker.show(scenario);
  targetPicker.show(target);
  otherPicker.show(state.other);
  against.hidden = view !== "compare";
  tabs.forEach((tab, at) => (tab.ariaPressed = String(VIEWS[at] === view)));
  [sql.hidden, course.element.hidden] = [!!lesson, !lesson];
  if (lesson) course.show((lastLesson = lesson));
  pressParts();
  copy.textContent = "Copy link";
  document.title = `${scenario.name} · simdb playground`;
  if (question(state) === asked) drawn?.go?.(state.places);
  else if (!typing) answer();
}

function cancel() {
  clearTimeout(typing);
  [typing, drawn] = [0, undefined];
  models.stop();
}

function stop() {
  cancel();
  result.showStopped();
}

async function answer(hint = false) {
  cancel();
  asked = question(state);
  result.showProgress();
  const challenge = course.startOf(state.challenge)?.scenario;
  const context = { ask: models.ask, state: () => state, update, challenge, hint };
  try {
    drawn = await TABS[state.view].draw({ ...context, askForHint: () => answer(true) });
    drawn.go?.(state.places);
    editor.mark([]);
    result.show(drawn.element);
    drawn.onShown?.();
    course.judge(state, drawn.result);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    editor.mark(error.problems);
    course.judge(state, undefined);
    result.showProblems(error.problems);
  }
}

/** @param {"side" | "result"} part */
function bringForward(part) {
  document.body.dataset.front = part;
  pressParts();
}

function pressParts() {
  // A wide page shows both parts, and has no tab for the result.
  const isResult = document.body.dataset.front === "result" && !!resultTab.offsetParent;
  sqlTab.ariaPressed = String(!isResult && !state.lesson);
  courseTab.ariaPressed = String(!isResult && !!state.lesson);
  resultTab.ariaPressed = String(isResult);
}
addEventListener("resize", pressParts);

/** @param {number} at */
function goTo(at) {
  update({ lesson: null });
  bringForward("side");
  editor.goTo(at);
}

async function copyLink() {
  writeAddress("replaceState");
  try {
    await navigator.clipboard.writeText(location.href);
    copy.textContent = "Copied";
  } catch {
    copy.textContent = "Copy the address bar";
  }
}

function save() {
  const { name, text } = state.scenario;
  const href = URL.createObjectURL(new Blob([editor.text()], { type: "application/sql" }));
  set(html("a", ""), { href, download: text === null ? `${name}.sql` : name }).click();
  URL.revokeObjectURL(href);
}
