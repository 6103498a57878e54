// The reader is the scheduler. Each client keeps its button in one place, whether or not it can go.

import { badge, button, html, hue, set } from "../../../report/web/src/dom.js";
import { createExhibit } from "../../../report/web/src/exhibit.js";

/**
 * @param {GamePosition} position
 * @param {{move: (client: string) => void, undo: () => void, restart: () => void, hint: () => void}} actions
 */
export function drawGame({ headline, exhibit, scene, ready, remarks, hinted }, actions) {
  const { clients, beats } = exhibit.story;
  const moves = clients.map((name, client) => {
    const next = ready.find((step) => step.client === client);
    const idle = scene.waits.some(([waiter]) => waiter === client) ? "waits" : "has finished";
    const move = button(
      `move ${hue(client)} ${client === hinted ? "hinted" : ""}`,
      () => actions.move(name),
      badge(clients, client),
      " ",
      html("code", "", next?.sql ?? idle),
    );
    return set(move, {
      "aria-disabled": String(!next),
      "aria-keyshortcuts": client + 1,
      "data-focus": `move ${name}`,
      title: next?.sql ?? "",
    });
  });
  /** @type {(text: string, act: () => void, isOpen: boolean) => HTMLElement} */
  const tool = (text, act, isOpen) =>
    set(button("", act, text), { "aria-disabled": String(!isOpen), "data-focus": text });
  const tools = html(
    "div",
    "tools",
    tool("Undo", actions.undo, beats.length > 0),
    tool("Hint", actions.hint, ready.length > 0),
    tool("Restart", actions.restart, beats.length > 0),
  );
  const buttons = html("div", "turn", html("div", "moves", ...moves), tools);
  // The headline is often off the screen, so the start and the end are also told beside the buttons.
  const told = ready.length && beats.length ? remarks : [...remarks, headline];
  const { element, player } = createExhibit(exhibit, {
    at: Infinity,
    game: { buttons, remarks: told, scene },
  });
  const heading = html("h1", `verdict ${headline.tone}`, headline.text);
  return { element: html("div", "", heading, element), keepInSight: player.keepInSight };
}
