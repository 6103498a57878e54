// What `advise` found, with a button that applies each fix.

import { button, html, pane, prose, set } from "../../../report/web/src/dom.js";

/**
 * @param {Fixes} advice
 * @param {(fix: Fix) => void} apply
 */
export function drawFixes({ conclusion, subject, as_it_stands: verdict, unlinked, fixes }, apply) {
  /** @type {(fix: Fix, at: number) => HTMLElement} */
  const drawFix = (fix, at) =>
    html(
      "section",
      "fix",
      html("h2", "", `${at + 1}. ${fix.description}`),
      html("p", "wait", fix.price),
      fix.changes.length > 0 &&
        pane(
          `The changes of fix ${at + 1}`,
          ...fix.changes.map(({ tone, text }) => html("code", tone, text)),
        ),
      set(
        button("primary", () => apply(fix), "Apply"),
        { "aria-label": `Apply fix ${at + 1}` },
      ),
    );
  return html(
    "div",
    "",
    html("p", "subject", subject),
    html("h1", `verdict ${conclusion.tone}`, conclusion.text),
    html("p", "preface", `As it stands: ${verdict}`),
    unlinked && prose("preface", unlinked),
    ...fixes.map(drawFix),
  );
}
