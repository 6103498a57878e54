// The menus of scenarios, engines and levels.

import { html, set } from "../../../report/web/src/dom.js";
import { OWN_NAME } from "./address.js";
import { recall } from "./storage.js";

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
 * The built-ins, after the text that was last edited.
 * @param {Catalogue} catalogue
 * @param {(scenario: Source, level: string | null) => void} onPick
 */
export function createScenarioPicker({ scenarios }, onPick) {
  /** @type {[string, string][]} */
  const builtIns = scenarios.map(({ name, summary }) => [name, `${name} · ${summary}`]);
  const element = createMenu(
    "Scenario",
    [["", ""], [OWN_NAME, "Your last edit"], ...builtIns],
    (name) => {
      const builtIn = scenarios.find((known) => known.name === name);
      onPick({ name, text: builtIn ? null : recall("draft") }, builtIn?.level ?? null);
    },
  );
  const [present, draft] = element.options;
  present.disabled = true;
  return {
    element,
    /** @param {Source} scenario */
    show({ name, text }) {
      present.text = name;
      present.hidden = text === null;
      draft.hidden = draft.disabled = [null, text].includes(recall("draft"));
      element.value = text === null ? name : "";
    },
  };
}
