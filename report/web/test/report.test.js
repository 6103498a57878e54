// Opens simdb's reports in Chromium. SIMDB names the binary and CHROMIUM the browser, if they are
// not target/debug/simdb and `chromium` on the PATH. Screenshots go to screenshots/.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const here = fileURLToPath(new URL("..", import.meta.url));
const simdb = process.env.SIMDB ?? join(here, "../../target/debug/simdb");
const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
assert.ok(executablePath, "install Chromium, or name it in CHROMIUM");

const folder = mkdtempSync(join(tmpdir(), "simdb-report-"));
const browser = await chromium.launch({ executablePath });
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

const DESKTOP = { width: 1280, height: 800 };
const PHONE = { width: 390, height: 844 };

/**
 * Opens the report of a command offline, and fails on any error or request that the page makes.
 * @param {string[]} command
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: Page) => Promise<void>} examine
 */
async function withReport(command, options, examine) {
  const made = spawnSync(simdb, [...command, "--format", "html"], {
    encoding: "utf8",
    maxBuffer: 1 << 26,
  });
  assert.ok(made.status === 0 || made.status === 1, made.stderr ?? String(made.error));
  const url = pathToFileURL(join(folder, "report.html"));
  writeFileSync(url, made.stdout);
  const page = await browser.newPage({ viewport: DESKTOP, offline: true, ...options });
  /** @type {string[]} */
  const troubles = [];
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("console", (message) => troubles.push(message.text()));
  page.on("request", (request) => request.url() === url.href || troubles.push(request.url()));
  await page.goto(url.href);
  await examine(page);
  await page.close();
  assert.deepEqual(troubles, []);
}

/**
 * @param {Page} page
 * @param {string} name
 */
async function screenshot(page, name) {
  const height = await page.evaluate(() => document.documentElement.scrollHeight);
  await page.setViewportSize({ ...(page.viewportSize() ?? DESKTOP), height });
  await page.screenshot({ path: join(here, "screenshots", `${name}.png`) });
}

test("buttons and keys step forward and back", () =>
  withReport(["explore", "g2-item", "--engine", "si"], {}, async (page) => {
    const position = () => page.textContent("#position");
    assert.equal(await position(), "1 of 8");
    await page.click("#next");
    await page.keyboard.press("ArrowRight");
    assert.equal(await position(), "3 of 8");
    await page.click("#back");
    assert.equal(await position(), "2 of 8");
    assert.equal(await page.locator(".version").count(), 2);
    await page.keyboard.press("End");
    await page.keyboard.press("ArrowRight");
    assert.equal(await position(), "8 of 8");
    await page.keyboard.press("ArrowLeft");
    assert.equal(await page.locator(".version").count(), 4);
    assert.equal(await page.locator(".version.uncommitted").count(), 1);
    assert.equal(await page.locator("#graph .edge.cycle").count(), 2);
    await screenshot(page, "write-skew");
  }));

test("gap locks lie on a number line, and a wait names its holder", () =>
  withReport(
    ["run", "gap-lock-deadlock", "--engine", "mysql"],
    { colorScheme: "dark" },
    async (page) => {
      await page.locator("#lanes tr", { hasText: "waits" }).first().click();
      assert.match(await page.innerText(".waiting"), /ana\s+waits for\s+ben/);
      assert.match(await page.innerText("#now"), /ben holds X,GAP/);
      const box = (/** @type {string} */ selector) => page.locator(selector).boundingBox();
      const [low, bar, high] = await Promise.all(
        [".key:text('10')", ".bar.wanted", ".key:text('20')"].map(box),
      );
      assert.ok(
        low && bar && high && low.x < bar.x && bar.x < high.x,
        "the insert waits between 10 and 20",
      );
      await screenshot(page, "gap-locks-dark");
    },
  ));

test("a phone shows the controls, and needs no sideways scrolling", () =>
  withReport(
    ["explore", "read-only-anomaly", "--engine", "si"],
    { viewport: PHONE },
    async (page) => {
      await page.keyboard.press("End");
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
      const next = await page.locator("#next").boundingBox();
      assert.ok(next && next.y + next.height <= PHONE.height);
      await page.addStyleTag({ content: "html { filter: grayscale(1) }" });
      await screenshot(page, "phone-grey");
    },
  ));

test("the theme button overrides the system's", () =>
  withReport(["run", "p4"], { colorScheme: "dark" }, async (page) => {
    const paper = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const dark = await paper();
    await page.click("#theme");
    assert.notEqual(await paper(), dark);
  }));

test("a matrix cell opens its witness", () =>
  withReport(["matrix", "g1a", "p4", "g2-item"], {}, async (page) => {
    assert.ok(await page.isHidden("#exhibit"));
    await page.locator("#matrix tr", { hasText: "g2-item" }).getByText("40001").click();
    assert.match(
      await page.innerText("#exhibit-title"),
      /g2-item on PostgreSQL 18 at serializable/,
    );
    assert.match(await page.innerText("#lanes"), /40001/);
    await screenshot(page, "matrix");
  }));

test("markup in SQL, data and names stays text", () => {
  const markup = "</script><!--<script><img src=x onerror=console.log(1)>&amp;";
  const scenario = join(folder, "<b>.sql");
  const steps = ["BEGIN", "SELECT * FROM t", `INSERT INTO t VALUES ('${markup}NAME')`, "COMMIT"];
  const lines = ["a", "b"].flatMap((name) =>
    steps.map((sql) => `${name}: ${sql.replace("NAME", name)};`),
  );
  writeFileSync(scenario, ["CREATE TABLE t (id text PRIMARY KEY);", "---", ...lines].join("\n"));
  return withReport(["explore", scenario], {}, async (page) => {
    await page.keyboard.press("End");
    for (const part of ["#lanes", "#versions", "#graph", ".facts"]) {
      assert.ok((await page.innerText(part)).includes(markup), part);
    }
    assert.match(await page.title(), /<b>\.sql/);
    assert.equal(await page.locator("img").count(), 0);
  });
});
