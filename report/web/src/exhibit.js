// One schedule with all that explains it: its lesson, its graph, and what its words mean.

import { html, prose, set } from "./dom.js";
import { drawDependencies } from "./graph.js";
import { createPlayer } from "./player.js";

/**
 * @param {Exhibit} exhibit
 * @param {import("./player.js").PlayerOptions} options
 */
export function createExhibit(
  { title, lesson, preface, story, graph, moral, terms, replay },
  options,
) {
  const player = createPlayer(story, options);
  const heading = set(html("h2", title ? "" : "unseen", title || "Schedule"), { tabindex: -1 });
  const dependencies =
    graph.nodes.length > 0 &&
    html(
      "section",
      "",
      html("h3", "", "Dependencies between the transactions"),
      moral && html("p", "moral", moral),
      drawDependencies(graph),
    );
  const element = html(
    "article",
    "exhibit",
    heading,
    drawLesson(lesson),
    ...preface.map((text) => prose("preface", text)),
    player.element,
    html("div", "explanations", dependencies, drawTerms("h3", [...terms, ...story.terms])),
    replay && html("p", "quiet replay", "To run this schedule again: ", html("code", "", replay)),
  );
  return { element, heading, player };
}

/**
 * On a phone it starts folded, or it would push the schedule off the screen.
 * @param {string[]} paragraphs
 */
export function drawLesson([summary, ...rest]) {
  if (!rest.length) return summary && prose("lesson", summary);
  const body = rest.map((text) => prose("", text));
  const lesson = html("details", "lesson", html("summary", "", summary), ...body);
  lesson.open = matchMedia("(width >= 700px)").matches;
  return lesson;
}

/**
 * @param {"h2" | "h3"} heading
 * @param {Term[]} terms
 */
export function drawTerms(heading, terms) {
  const entries = terms.map(({ word, meaning }) =>
    html("div", "", html("dt", "", word), " ", html("dd", "", meaning)),
  );
  const title = html(heading, "", "What the words mean");
  return terms.length > 0 && html("section", "terms", title, html("dl", "", ...entries));
}
