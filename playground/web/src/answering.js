// Asks the models about the present state, and shows the answer. A newer question ends the older one.

import { problemsOf } from "./refusal.js";
import { TABS } from "./views.js";

/** How long typing must pause before a search begins. */
const TYPING_MILLISECONDS = 400;

/**
 * All that the answer depends on, as text that can be compared.
 * @param {State} state
 */
export function keyOf({ scenario, target, view, other, moves, challenge }) {
  return JSON.stringify([
    scenario,
    view === "matrix" ? target.engine : target,
    view,
    challenge,
    view === "compare" && other,
    view === "play" && moves,
  ]);
}

/**
 * @param {object} page
 * @param {() => State} page.state
 * @param {Update} page.update
 * @param {Awaited<ReturnType<typeof import("./models.js").loadModels>>} page.models
 * @param {ReturnType<typeof import("./header.js").createHeader>} page.header
 * @param {ReturnType<typeof import("./result.js").createResult>} page.result
 * @param {ReturnType<typeof import("./editor.js").createEditor>} page.editor
 * @param {ReturnType<typeof import("./course.js").createCourse>} page.course
 */
export function createAnswering({ state, update, models, header, result, editor, course }) {
  /** The key of what was last asked. */
  let asked = "";
  /** @type {import("./views.js").Drawn | undefined} */
  let drawn;
  let typingTimer = 0;

  function cancel() {
    clearTimeout(typingTimer);
    [typingTimer, drawn] = [0, undefined];
    models.stop();
    course.judge(state(), undefined);
  }

  async function answer(hint = false) {
    cancel();
    asked = keyOf(state());
    result.showProgress();
    try {
      const target = await header.check(state());
      if (target) {
        asked = "";
        return update({ target });
      }
      const challenge = course.originalOf(state().challenge);
      const askForHint = () => answer(true);
      const context = { ask: models.ask, state, update, challenge, hint, askForHint };
      drawn = await TABS[state().view].draw(context);
      drawn.go?.(state().places);
      editor.mark([]);
      result.show(drawn.element);
      drawn.onShown?.();
      course.judge(state(), drawn.result);
    } catch (error) {
      const problems = problemsOf(error);
      editor.mark(problems);
      result.showProblems(problems);
    }
  }

  return {
    again: () => answer(),

    /** Answers if the question has changed, and otherwise only moves to the reader's place. */
    refresh() {
      if (keyOf(state()) === asked) drawn?.go?.(state().places);
      else if (!typingTimer) answer();
    },

    afterTyping() {
      cancel();
      typingTimer = window.setTimeout(answer, TYPING_MILLISECONDS);
      result.showProgress();
    },

    stop() {
      cancel();
      result.showStopped();
    },

    /** @param {unknown} error Why there is no question. */
    refuse(error) {
      cancel();
      asked = "";
      result.showProblems(problemsOf(error));
    },
  };
}
