// The menus of scenarios, engines and levels.

import { fill, html, set } from "../../../report/web/src/dom.js";
import { OWN_NAME } from "./address.js";
import { drafts } from "./storage.js";

/**
 * @param {string} label
 * @param {[value: string, text: string][]} options
 * @param {(value: string) => void} onPick
 */
export function createMenu(label, options, onPick) {
  const choices = options.map(([value, text]) => new Option(text, value));
  const menu = set(html("select", "", ...choices), { "aria-label": label, "data-focus": label });
  menu.addEventListener("change", () => onPick(menu.value));
  return menu;
}

/**
 * @param {Catalogue} catalogue
 * @param {[engine: string, level: string]} labels
 * @param {(target: Target) => void} onPick
 */
export function createTargetPicker({ engines, levels }, labels, onPick) {
  const pick = () => onPick({ engine: engine.value, level: level.value });
  const releases = engines.filter(({ name, release }) => name === release);
  const engine = createMenu(
    labels[0],
    releases.map(({ release, title }) => [release, title]),
    pick,
  );
  const level = createMenu(
    labels[1],
    levels.map((name) => [name, name]),
    pick,
  );
  return {
    element: html("div", "target", engine, level),
    /** @param {Target} target */
    show(target) {
      [engine.value, level.value] = [target.engine, target.level];
    },
  };
}

/**
 * The user's drafts, and then the built-ins.
 * @param {Catalogue} catalogue
 * @param {(scenario: Source, level: string | null) => void} onPick
 */
export function createScenarioPicker({ scenarios }, onPick) {
  /** @type {string[]} Those on offer. Another tab may since have changed the stored ones. */
  let offered = [];
  const element = createMenu(
    "Scenario",
    scenarios.map(({ name, summary }) => [name, `${name} · ${summary}`]),
    (name) => {
      const builtIn = scenarios.find((known) => known.name === name);
      if (builtIn) onPick({ name, text: null }, builtIn.level);
      else onPick({ name: OWN_NAME, text: offered[Number(name)] }, null);
    },
  );
  const present = set(new Option("", ""), { disabled: "" });
  const group = set(html("optgroup", ""), { label: "Your edits, latest first" });
  element.prepend(present, group);
  return {
    element,
    /** @param {Source} scenario */
    show({ name, text }) {
      offered = drafts().filter((draft) => draft !== text);
      const opening = (/** @type {string} */ draft) => /^.{0,80}/.exec(draft.trim())?.[0];
      fill(group, ...offered.map((draft, at) => new Option(opening(draft) || "(empty)", `${at}`)));
      [present.text, present.hidden, group.hidden] = [name, text === null, !offered.length];
      element.value = text === null ? name : "";
    },
  };
}
