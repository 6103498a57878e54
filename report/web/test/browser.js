// What the tests of both pages share. SIMDB names the binary and CHROMIUM the browser, if they are
// not target/debug/simdb and `chromium` on the PATH. Screenshots go to target/screenshots.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import axe from "axe-core";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
export const SIMDB = process.env.SIMDB ?? join(ROOT, "target/debug/simdb");

export const DESKTOP = { viewport: { width: 1280, height: 800 } };
/** What a phone's browser leaves of its screen. */
export const PHONE = { viewport: { width: 390, height: 720 }, hasTouch: true };
export const SIZES = Object.entries({ desktop: DESKTOP, phone: PHONE });

export function launch() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath =
    process.env.CHROMIUM ?? folders.map((folder) => join(folder, "chromium")).find(existsSync);
  assert.ok(executablePath, "install Chromium, or name it in CHROMIUM");
  return chromium.launch({ executablePath });
}

/**
 * What the command prints. It may find something wrong, but must not refuse.
 * @param {...string} words
 */
export function simdb(...words) {
  const ran = spawnSync(SIMDB, words, { encoding: "utf8", maxBuffer: 1 << 28 });
  assert.ok(ran.status === 0 || ran.status === 1, ran.stderr ?? String(ran.error));
  return ran.stdout;
}

/**
 * Opens a page, and fails if it logs anything or asks for what is not under `home`.
 * @param {import("playwright-core").Browser} browser
 * @param {{home: string, hash?: string} & import("playwright-core").BrowserContextOptions} options
 * @param {(page: Page) => Promise<void>} examine
 */
export async function visit(browser, { home, hash = "", ...options }, examine) {
  const context = await browser.newContext({ ...DESKTOP, ...options });
  /** @type {string[]} */
  const troubles = [];
  context.on("weberror", (error) => troubles.push(String(error.error().stack)));
  context.on("console", (message) => troubles.push(message.text()));
  context.on("request", (sent) => {
    if (
      !sent
        .url()
        .replace(/^blob:/, "")
        .startsWith(home)
    )
      troubles.push(sent.url());
  });
  try {
    const page = await context.newPage();
    await page.goto(home + hash);
    await examine(page);
  } finally {
    await context.close();
    assert.deepEqual(troubles, []);
  }
}

/**
 * Holds the page to axe's rules of accessibility and to the window's width, and keeps a picture of it.
 * @param {Page} page
 * @param {string} name
 */
export async function inspect(page, name) {
  await page.screenshot({ path: join(ROOT, "target/screenshots", `${name}.png`) });
  await page.evaluate(axe.source);
  /** @type {import("axe-core").AxeResults} */
  const { violations } = await page.evaluate(
    "axe.run({ preload: false, resultTypes: ['violations'] })",
  );
  const faults = violations.map(
    ({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`,
  );
  assert.deepEqual(faults, []);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
}

/**
 * Whether the start of the element is on the screen, with nothing over it.
 * @param {import("playwright-core").Locator} locator
 */
export function isInSight(locator) {
  return locator.evaluate((element) => {
    const { left, top, width, height } = element.getBoundingClientRect();
    const point = [left + Math.min(width / 2, 30), top + Math.min(height / 2, 20)];
    return element.contains(document.elementFromPoint(point[0], point[1]));
  });
}

/**
 * Clicks where Next first is, until the schedule ends. Each click must show the next beat.
 * @param {Page} page
 */
export async function clickThrough(page) {
  const next = page.getByRole("button", { name: "Next", exact: true });
  await next.scrollIntoViewIfNeeded();
  const place = await next.boundingBox();
  assert.ok(place);
  const rows = await page.locator(".schedule tbody tr").all();
  for (const row of rows.slice(1)) {
    await page.mouse.click(place.x + place.width / 2, place.y + place.height / 2);
    assert.equal(await row.getAttribute("aria-current"), "step");
    for (const part of [
      row.locator(".beat"),
      page.locator(".versions h3"),
      page.locator(".locks h3"),
    ]) {
      assert.ok(await isInSight(part), `${await part.innerText()} is out of sight`);
    }
    for (const pane of [page.locator(".versions .pane"), page.locator(".locks .pane")]) {
      assert.ok((await isInSight(pane)) && (await pane.innerText()));
      assert.ok(await pane.evaluate((it) => it.clientHeight >= Math.min(60, it.scrollHeight)));
    }
  }
  assert.ok(await next.isDisabled());
  return rows.length;
}
