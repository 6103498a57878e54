// The lessons, and the challenge that ends each: first break an invariant, then make it unbreakable.

import lessons from "simdb-course";
import { button, drawLine, fill, html, set } from "../../../report/web/src/dom.js";
import { parseAddress, spellTarget } from "./address.js";
import { createMenu } from "./pickers.js";
import { recall, remember } from "./storage.js";

/** @type {Line[]} */
const [NOT_BROKEN, BROKEN, BROKEN_ELSEWHERE] = [
  { tone: "quiet", text: "Break it in Play. Then mend it, and Explore checks your answer." },
  { tone: "good", text: "You broke it. Now make it unbreakable." },
  {
    tone: "wait",
    text: "This is not the challenge as it was set. The first button goes back to that.",
  },
];

/**
 * @param {Catalogue} catalogue
 * @param {Update} update
 * @param {(part: "side" | "result") => void} bringForward A phone shows one part at a time.
 */
export function createCourse(catalogue, update, bringForward) {
  const element = html("div", "course");
  const banner = set(html("div", "challenge"), { tabindex: -1 });
  let shown = "";
  /** @type {Map<number, Pick<State, "scenario" | "target">>} Each challenge's answer so far. */
  const answers = new Map();

  /**
   * An address that names only a lesson stands for that lesson with its first command.
   * @param {string} address
   */
  function openingOf(address) {
    const lesson = lessons[Number(/^lesson=(\d+)$/.exec(address)?.[1]) - 1];
    return lesson ? `${lesson.opening}&${address}` : undefined;
  }

  /** @param {number} lesson */
  function open(lesson) {
    update({ ...parseAddress(lessons[lesson - 1].opening, catalogue), lesson }, true);
    bringForward("side");
  }

  /**
   * The state in which the lesson's challenge begins, if it has one.
   * @param {number | null} lesson
   * @returns {State | undefined}
   */
  function startOf(lesson) {
    const challenge = lessons[(lesson ?? 0) - 1]?.challenge;
    if (!challenge) return undefined;
    return { ...parseAddress(challenge.address, catalogue), challenge: lesson };
  }

  /**
   * The challenge as it was set, for the models to hold an answer to.
   * @param {number | null} lesson
   */
  function originalOf(lesson) {
    const start = startOf(lesson);
    return start && { scenario: start.scenario, target: spellTarget(start.target) };
  }

  /** @param {number} lesson */
  function begin(lesson) {
    update(startOf(lesson) ?? {}, true);
    bringForward("result");
  }

  /** @param {number} wanted */
  function show(wanted) {
    const number = lessons[wanted - 1] ? wanted : 1;
    const titles = lessons.map(({ title }, at) => title + (recall(`solved ${at + 1}`) ? " ✓" : ""));
    if (shown === [number, ...titles].join()) return;
    shown = [number, ...titles].join();
    const lesson = lessons[number - 1];
    const menu = createMenu(
      "Lesson",
      titles.map((title, at) => [`${at + 1}`, title]),
      (at) => open(Number(at)),
    );
    menu.value = String(number);
    const challenge =
      lesson.challenge &&
      html(
        "section",
        "",
        html("h2", "", "Challenge"),
        written(lesson.challenge.html),
        button("primary", () => begin(number), "Take the challenge"),
      );
    const next = number < lessons.length && button("", () => open(number + 1), "Next lesson ›");
    const hadFocus = element.contains(document.activeElement);
    fill(
      element,
      menu,
      html("h2", "", lesson.title),
      written(lesson.html),
      challenge,
      next,
    ).scrollTop = 0;
    if (hadFocus) menu.focus();
  }

  /**
   * Says how the challenge stands, by what the present view found.
   * @param {State} state
   * @param {import("./views.js").Drawn["result"]} result
   */
  function judge(state, { broken, attempt, solved } = {}) {
    const [number, start] = [state.challenge, startOf(state.challenge)];
    banner.hidden = !start;
    if (!number || !start) return;
    const isAsSet =
      state.scenario.text === start.scenario.text &&
      state.scenario.name === start.scenario.name &&
      spellTarget(state.target) === spellTarget(start.target);
    if (broken && isAsSet) remember(`broken ${number}`, "yes");
    if (!isAsSet) answers.set(number, { scenario: state.scenario, target: state.target });
    if (solved) remember(`solved ${number}`, "yes");
    /** @type {(text: string, isDone: boolean, act: () => void) => HTMLElement} */
    const stage = (text, isDone, act) =>
      button(isDone ? "good" : "", act, isDone ? `✓ ${text}` : text);
    const repair = () => {
      update({ ...answers.get(number), view: "explore", lesson: null }, true);
      bringForward("side");
    };
    const buttons = html(
      "div",
      "stages",
      html("b", "", `Challenge ${number}`),
      stage("1. Break the invariant", !!recall(`broken ${number}`), () => begin(number)),
      stage("2. Make it unbreakable", !!recall(`solved ${number}`), repair),
      solved &&
        number < lessons.length &&
        button("primary", () => open(number + 1), "Next lesson ›"),
      set(
        button("", () => update({ challenge: null }), "✕"),
        { "aria-label": "Leave the challenge" },
      ),
    );
    const progress = !broken ? NOT_BROKEN : isAsSet ? BROKEN : BROKEN_ELSEWHERE;
    if (banner.contains(document.activeElement)) banner.focus();
    const task = state.view === "play" && !broken && lessons[number - 1].challenge;
    fill(
      banner,
      buttons,
      task && written(task.html),
      set(drawLine(attempt ?? progress), { role: "status" }),
    );
    if (broken && isAsSet) banner.scrollIntoView({ block: "nearest" });
  }

  return { element, banner, openingOf, show, judge, originalOf };
}

/**
 * The only markup that the page parses. It is the project's own, from docs/course.md.
 * @param {string} markup
 */
function written(markup) {
  return Object.assign(html("div", ""), { innerHTML: markup });
}
