// The playground. All its state is one value, which the address holds; each change of it redraws the page.

import { createAddressBar } from "../../../report/web/src/address-bar.js";
import { button, fill, html, set, themeButton } from "../../../report/web/src/dom.js";
import { stepByKeys } from "../../../report/web/src/player.js";
import {
  OWN_NAME,
  VIEWS,
  fixedBy,
  parseAddress,
  rivalOf,
  spellAddress,
  spellTarget,
} from "./address.js";
import { createAnswering, keyOf } from "./answering.js";
import { createCourse } from "./course.js";
import { createEditor } from "./editor.js";
import { createHeader } from "./header.js";
import { loadModels } from "./models.js";
import { createScenarioPicker, createTargetPicker } from "./pickers.js";
import { createResult } from "./result.js";
import { keepDraft, recall, remember } from "./storage.js";
import { TABS } from "./views.js";

const editor = createEditor(edit);
const result = createResult({ stop: () => answering.stop(), again: () => answering.again(), goTo });
const models = await loadModels(result.showProgress).catch(giveUp);
const catalogue = await models.ask("catalogue", {}).catch(giveUp);

let state = parseAddress("", catalogue);
let lastLesson = 1;

const addressBar = createAddressBar(follow);
const header = createHeader(models.ask, update);
const course = createCourse(catalogue, update, bringForward);
const parts = { models, header, result, editor, course };
const answering = createAnswering({ state: () => state, update, ...parts });
const scenarioPicker = createScenarioPicker(catalogue, (scenario, level) => {
  const changes = { scenario, moves: [], challenge: null, lesson: null };
  // It may have come from a link.
  if (state.scenario.text !== null) keepDraft(state.scenario.text);
  header.overrule({});
  update(level ? { ...changes, target: { ...state.target, level } } : changes, true);
});
const targetPicker = createTargetPicker(catalogue, ["Engine", "Level"], (target) =>
  update({ target }),
);
const otherPicker = createTargetPicker(catalogue, ["Second engine", "Second level"], (other) =>
  update({ other }),
);
const against = html("div", "against", html("b", "", "Compared with"), otherPicker.element);
const tabs = VIEWS.map((view) => {
  const tab = button("", () => openView(view), view[0].toUpperCase() + view.slice(1));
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
      header.notice,
      against,
      result.element,
    ),
  ),
);
stepByKeys();
// A lesson's link may lead to the address that the page already has.
course.element.addEventListener("click", ({ target }) => {
  if (target instanceof Element && target.closest("a")) bringForward("result");
});
follow(location.hash.slice(1) || (recall("address") ?? ""));

/**
 * @param {unknown} error
 * @returns {never}
 */
function giveUp(error) {
  fill(document.body, html("p", "bad", `The models could not be loaded: ${error}`));
  throw error;
}

/** @param {string} address */
function follow(address) {
  try {
    const opening = course.openingOf(address);
    state = parseAddress(opening ?? address, catalogue);
    header.overrule(fixedBy(opening ?? address, state, catalogue));
    // Work that came from storage needs an address of its own, for Back to return to.
    if (location.hash) remember("address", address);
    else writeAddress(false);
    redraw();
    bringForward(opening ? "side" : "result");
  } catch (error) {
    redraw();
    answering.refuse(error);
    bringForward("result");
  }
}

/** @type {Update} */
function update(changes, isJump = false) {
  const isSameAnswer = keyOf({ ...state, ...changes }) === keyOf(state);
  state = { ...state, ...(isSameAnswer ? {} : { places: [] }), ...changes };
  if (changes.target) header.overrule(changes.target);
  writeAddress(isJump);
  redraw();
}

/** @param {boolean} isJump */
function writeAddress(isJump) {
  const written = state;
  addressBar.write(() => {
    const address = spellAddress(written);
    remember("address", address);
    return address;
  }, isJump);
}

/** @param {ViewName} view */
function openView(view) {
  const { target, other } = state;
  const isItself = spellTarget(other) === spellTarget(target);
  update({ view, other: isItself ? rivalOf(target, catalogue) : other }, true);
}

/** @param {string} text */
function edit(text) {
  keepDraft(text, state.scenario.text);
  const isFirst = state.scenario.text === null;
  // The editor is still in the middle of its own update.
  queueMicrotask(() => {
    answering.afterTyping();
    update({ scenario: { name: isFirst ? OWN_NAME : state.scenario.name, text } }, isFirst);
  });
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
  answering.refresh();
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
  writeAddress(false);
  addressBar.flush();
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
