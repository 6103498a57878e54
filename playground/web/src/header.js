// A file's `engine` and `isolation` lines move the menus, when they are new. A later pick overrules them, as
// `--engine` does, and the page then says so.

import { button, fill, html } from "../../../report/web/src/dom.js";
import { spellTarget } from "./address.js";

/**
 * @param {Ask} ask
 * @param {Update} update
 */
export function createHeader(ask, update) {
  const notice = html("p", "overruled wait");
  /** @type {string | null} The lines that the menus have followed or overruled. None stands for whatever comes next. */
  let settled = null;
  /** @type {Partial<Target>} */
  let overruling = {};

  return {
    notice,

    /** @param {Partial<Target>} halves What a link or a menu has fixed. The header decides the rest. */
    overrule(halves) {
      [settled, overruling] = [halves.engine && halves.level ? null : "", halves];
    },

    /**
     * The target to move to, if any.
     * @param {State} state
     */
    async check({ scenario, target }) {
      const question = { scenario, target: spellTarget(target) };
      /** @param {Target[]} targets */
      const unmet = (targets) => !targets.map(spellTarget).includes(question.target) && targets[0];
      const { lines, targets } = await ask("header", question);
      const isNew = settled !== null && lines !== settled;
      const move = isNew && unmet((await ask("header", { ...question, ...overruling })).targets);
      [settled, overruling] = [lines, {}];
      const wanted = !move && scenario.text !== null && unmet(targets);
      fill(notice);
      if (wanted) {
        const text = `The menus overrule the file, which asks for ${wanted.engine} at ${wanted.level}. `;
        const obey = () => update({ target: wanted });
        fill(notice, text, button("", obey, "Follow the file"));
      }
      return move;
    },
  };
}
