// The page and the binary are built from one source, but for other word sizes and with other search loops.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, simdb, visit } from "../../../report/web/test/browser.js";
import { follow, serve, verdict } from "./site.js";

const [browser, { home, close }] = await Promise.all([launch(), serve()]);
after(() => Promise.all([browser.close(), close()]));

test("for every built-in, engine and level, the page's verdict is the binary's", () =>
  visit(browser, { home }, async (page) => {
    await verdict(page);
    /** @param {string} name */
    const choices = (name) =>
      page
        .getByRole("combobox", { name, exact: true })
        .evaluate((/** @type {HTMLSelectElement} */ menu) =>
          [...menu.options].filter(({ disabled }) => !disabled).map(({ value }) => value),
        );
    const [scenarios, engines, levels] = await Promise.all(
      ["Scenario", "Engine", "Level"].map(choices),
    );
    /** @type {{name: string}[]} */
    const listed = JSON.parse(simdb("list", "--format", "json"));
    assert.deepEqual(
      scenarios,
      listed.map(({ name }) => name),
    );
    assert.deepEqual([engines.length, levels.length], [10, 4]);
    for (const scenario of scenarios) {
      for (const engine of engines) {
        for (const level of levels) {
          const address = `scenario=${scenario}&engine=${engine}&level=${level}`;
          const printed = simdb("explore", scenario, "--engine", engine, "--isolation", level);
          assert.equal(await follow(page, address), printed.split("\n")[0], address);
        }
      }
    }
  }));
