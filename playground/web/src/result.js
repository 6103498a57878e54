// The part of the page that shows an answer, or that one is on its way, or why there is none.

import { button, fill, html, prose, set } from "../../../report/web/src/dom.js";

const WORKING = "Working…";

/** @param {{stop: () => void, again: () => void, goTo: (at: number) => void}} actions */
export function createResult(actions) {
  let soFar = "";
  const progress = html("span", "");
  const working = html(
    "div",
    "working",
    html("div", "", progress, button("", actions.stop, "Stop")),
  );
  const body = html("div", "result");
  /** The first line of the answer, for where the answer itself is out of sight. */
  const echo = set(html("span", ""), { role: "status" });

  /** @param {HTMLElement} element */
  function show(element) {
    const focused = /** @type {HTMLElement | null} */ (document.activeElement);
    const hadFocus = body.contains(focused);
    const namesOptions = /[ (]--(max-|outcomes|choose|all|pin)/.test(element.textContent ?? "");
    const aside =
      "Options that begin with `--` are those of the `simdb` command. Save gives you the file for it.";
    fill(body, element, namesOptions && prose("quiet", aside));
    [working.hidden, body.ariaBusy] = [true, "false"];
    const headline = element.querySelector("h1");
    echo.className = headline?.classList[1] ?? "";
    echo.textContent = headline?.textContent ?? "";
    if (!hadFocus || !headline) return;
    // The keyboard stays on the same control of the new answer, or else moves to its start.
    /** @type {NodeListOf<HTMLElement>} */
    const controls = element.querySelectorAll("[data-focus]");
    const same = [...controls].find(({ dataset }) => dataset.focus === focused?.dataset.focus);
    (same ?? set(headline, { tabindex: -1 })).focus({ preventScroll: !!same });
  }

  /** @param {Problem} problem */
  function drawProblem({ message, helps, place }) {
    const where = place && button("", () => actions.goTo(place.from), `Line ${place.line}`);
    const ways = helps.map((help) => prose("quiet", help));
    return html("section", "problem", where, html("div", "", prose("", message), ...ways));
  }

  return {
    element: html("div", "", working, body),
    echo,
    show,

    /** @param {string} text How far the search has come. */
    showProgress(text = "") {
      soFar = text;
      progress.textContent = text ? `Searching: ${text}` : WORKING;
      [working.hidden, body.ariaBusy] = [false, "true"];
      // The last verdict was of another question.
      if (echo.textContent !== WORKING) [echo.className, echo.textContent] = ["quiet", WORKING];
    },

    showStopped() {
      const text = `Stopped${soFar && ` after ${soFar}`}, so nothing is known.`;
      show(
        html(
          "div",
          "",
          html("h1", "verdict wait", text),
          button("primary", actions.again, "Start again"),
        ),
      );
    },

    /** @param {Problem[]} problems */
    showProblems(problems) {
      const [{ message, place }] = problems;
      const text = place
        ? `Line ${place.line}: ${message}`
        : message[0].toUpperCase() + message.slice(1);
      show(html("div", "", html("h1", "verdict bad", text), ...problems.map(drawProblem)));
    },
  };
}
