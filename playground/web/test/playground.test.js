// Uses the playground in Chromium, as a person would.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { SIZES, clickThrough, inspect, isInSight } from "../../../report/web/test/browser.js";
import { launch, simdb, visit } from "../../../report/web/test/browser.js";
import { pack } from "../src/address.js";
import { SITE, follow, serve, verdict } from "./site.js";

/** @typedef {import("playwright-core").Page} Page */

const [browser, { home, close }] = await Promise.all([launch(), serve()]);
after(() => Promise.all([browser.close(), close()]));

/** @type {(page: Page, name: string | RegExp) => Promise<void>} */
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
/** @type {(page: Page, name: string, value: string) => Promise<unknown>} */
const pick = (page, name, value) =>
  page.getByRole("combobox", { name, exact: true }).selectOption(value);

/**
 * Replaces a part of the scenario by typing, and goes to the result.
 * @param {Page} page
 * @param {string | RegExp} old
 * @param {string} replacement
 */
async function edit(page, old, replacement) {
  await press(page, "SQL");
  const text = (await page.locator(".cm-line").allTextContents()).join("\n");
  assert.notEqual(text.replace(old, replacement), text);
  await page.getByRole("textbox").press("ControlOrMeta+a");
  await page.keyboard.insertText(text.replace(old, replacement));
  await page.click(".echo");
}

/**
 * Makes the hinted move until the game ends.
 * @param {Page} page
 */
async function followHints(page) {
  await verdict(page);
  while (await page.getByRole("button", { name: "Hint" }).isEnabled()) {
    await press(page, "Hint");
    await page.click(".move.hinted");
    await verdict(page);
  }
}

test("the whole site is at most 3 MB, compressed", (context) => {
  const sizes = readdirSync(SITE).map((file) => gzipSync(readFileSync(join(SITE, file))).length);
  const bytes = sizes.reduce((sum, size) => sum + size);
  context.diagnostic(`${bytes} bytes`);
  assert.ok(bytes <= 3_000_000);
});

for (const [size, device] of SIZES) {
  const colorScheme = size === "phone" ? "dark" : "light";
  /** @type {(hash: string, examine: (page: Page) => Promise<void>) => Promise<void>} */
  const open = (hash, examine) => visit(browser, { home, hash, colorScheme, ...device }, examine);

  test(`on a ${size}: read the first verdict, step through it, and send a link to the step`, () =>
    open("", async (page) => {
      assert.match(await verdict(page), /someone_on_call can break; write skew/);
      assert.ok(await isInSight(page.locator(".result h1")));
      await inspect(page, `playground-first-${size}`);
      await edit(page, "'bob', 1)", "'bob', 1), ('zoë', 0)");
      await verdict(page);
      const last = (await clickThrough(page)) - 1;
      await page.waitForURL(new RegExp(`at=0.${last}`));
      await open(new URL(page.url()).hash, async (colleague) => {
        assert.equal(await verdict(colleague), await verdict(page));
        assert.equal(
          await colleague.innerText("[aria-current]"),
          await page.innerText("[aria-current]"),
        );
        assert.match(await colleague.innerText(".versions"), /zoë/);
        assert.ok(await isInSight(colleague.locator(".locks .pane")));
      });
    }));

  test(`on a ${size}: make a mistake, mend it, apply a fix, and reload`, () =>
    open("#scenario=p4&engine=mysql", async (page) => {
      assert.match(await verdict(page), /^Lost update/);
      await edit(page, "t2: SELECT balance", "t2: SELECT /* 🙂 é */ balanse");
      assert.match(await verdict(page), /^Line 13: .*balanse/);
      await press(page, "Line 13");
      assert.equal(await page.innerText(".cm-lintRange-error"), "balanse");
      await inspect(page, `playground-mistake-${size}`);
      await edit(page, "/* 🙂 é */ balanse", "balance");
      assert.match(await verdict(page), /^Lost update/);
      await press(page, "Fix");
      assert.match(await verdict(page), /fixes work/);
      await inspect(page, `playground-fixes-${size}`);
      await press(page, "Apply fix 2");
      assert.match(await verdict(page), /^No anomaly/);
      await page.reload();
      assert.match(await verdict(page), /^No anomaly/);
      assert.match(await page.innerText(".steps"), /FOR UPDATE/);
      await page.goBack();
      await page.getByRole("button", { name: "Apply fix 1" }).waitFor();
    }));

  test(`on a ${size}: play into a deadlock, undo, and make the same moves on another engine`, () =>
    open("#scenario=gap-lock-deadlock&engine=mysql&view=play", async (page) => {
      for (const client of ["ana", "ben", "ana", "ben", "ana"]) {
        await press(page, new RegExp(`^${client} `));
        await verdict(page);
      }
      assert.ok(await page.getByRole("button", { name: "ana waits" }).isDisabled());
      assert.match(await page.innerText(".waiting"), /ana\s+waits for\s+ben/);
      await press(page, /^ben INSERT/);
      assert.match(await page.innerText(".deadlock"), /ben is the victim/);
      await inspect(page, `playground-play-${size}`);
      await page.waitForURL(/moves=ana,ben,ana,ben,ana,ben/);
      await open(new URL(page.url()).hash, async (colleague) => {
        assert.match(await colleague.innerText(".deadlock"), /ben is the victim/);
      });
      await press(page, "Undo");
      await verdict(page);
      assert.equal(await page.locator(".bar.wanted").count(), 1);
      await pick(page, "Engine", "postgres-16");
      await verdict(page);
      assert.equal(await page.locator(".waiting").count(), 0);
      assert.match(await page.innerText(".versions"), /13, ana[^]*uncommitted/);
    }));

  test(`on a ${size}: compare two releases, and open a cell of one's own matrix`, () =>
    open("#scenario=p4&engine=mariadb", async (page) => {
      await press(page, "Compare");
      await pick(page, "Second engine", "mariadb-10.11");
      assert.match(await verdict(page), /^They differ.*1020.*mariadb-10.11.*lost update/);
      assert.match(
        (await page.locator(".sides h1").allInnerTexts()).join(),
        /^No anomaly.*,Lost update/,
      );
      await inspect(page, `playground-compare-${size}`);
      await page.getByText("The outcomes that only one of them has").click();
      assert.match(await page.innerText(".difference .lanes"), /1020/);
      await edit(page, /id = 1; -- into/g, "id = 1 FOR UPDATE; -- into");
      await press(page, "Matrix");
      await verdict(page);
      assert.doesNotMatch(await page.innerText(".matrix"), /YES/);
      await inspect(page, `playground-matrix-${size}`);
      await press(page, "wait: mine.sql on MySQL 9.6 at repeatable-read");
      assert.match(await page.innerText(".exhibit h2"), /prevented by a wait/);
    }));

  test(`on a ${size}: run a lesson's command, and take its challenge`, () =>
    open("#lesson=2", async (page) => {
      await verdict(page);
      await inspect(page, `playground-course-${size}`);
      await page.getByRole("link", { name: "Run it here" }).first().click();
      await page.getByRole("heading", { name: "No anomaly in this one schedule." }).waitFor();
      await press(page, "Course");
      await press(page, "Take the challenge");
      await followHints(page);
      assert.match(await page.innerText(".challenge"), /✓ 1\.[^]*You broke it/);
      await press(page, "2. Make it unbreakable");
      const status = async () =>
        (await verdict(page)) && page.innerText(".challenge [role=status]");
      await edit(page, "min(bowler) =", "max(bowler) =");
      assert.match(await status(), /invariant has to stay/);
      await edit(page, /SELECT max/, "SELECT min");
      await edit(page, /'ben'/g, "'ana'");
      assert.match(await status(), /same work/);
      await edit(
        page,
        /ana: [^]*'right';/,
        ["ana", "ben"].map((name) => `${name}: UPDATE shoes SET bowler = '${name}';`).join("\n"),
      );
      assert.match(await status(), /^Solved/);
      await inspect(page, `playground-challenge-${size}`);
      await press(page, "✓ 1. Break the invariant");
      await verdict(page);
      await press(page, "✓ 2. Make it unbreakable");
      await page.click(".echo");
      assert.match(await status(), /^Solved/);
    }));
}

test("every link of the course runs, and every challenge can be won and mended", () =>
  visit(browser, { home, hash: "#lesson=1" }, async (page) => {
    for (let lesson = 1; lesson <= 9; lesson++) {
      await pick(page, "Lesson", String(lesson));
      await verdict(page);
      const links = await page
        .locator(".course a")
        .evaluateAll((all) => all.map((link) => String(link.getAttribute("href"))));
      // The lesson has opened on its first link.
      for (const link of links.slice(1)) {
        await follow(page, link);
        assert.equal(await page.locator(".problem").count(), 0, link);
      }
      if (lesson === 9) break;
      await press(page, "Take the challenge");
      await followHints(page);
      assert.match(await page.innerText(".challenge"), /You broke it/);
      await press(page, "Fix");
      await press(page, "Apply fix 1");
      await verdict(page);
      assert.match(await page.innerText(".challenge"), /✓ 1\.[^]*✓ 2\.[^]*Solved/);
      await press(page, "Course");
    }
  }));

test("a long search shows its progress and can be stopped, and the next one works", () => {
  const steps = [
    "BEGIN",
    ...[1, 2, 3].map((id) => `UPDATE t SET v = v * 2 + :client WHERE id = (:client + ${id}) % 5`),
    "COMMIT",
  ];
  const sql = `CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (0, 0), (1, 0), (2, 0), (3, 0), (4, 0);
---
c: CLIENTS 12
${steps.map((step) => `c: ${step};`).join("\n")}`;
  return visit(browser, { home, hash: `#sql=${pack(sql)}` }, async (page) => {
    await page.getByText(/Searching: [\d,]+ states/).waitFor();
    // Each stop takes a new worker.
    await page.context().setOffline(true);
    await press(page, "Stop");
    assert.match(await verdict(page), /^Stopped after [\d,]+ states/);
    await press(page, "Start again");
    await page.getByText(/Searching: [\d,]+ states/).waitFor();
    assert.equal(await page.innerText(".echo"), "Working…");
    await pick(page, "Scenario", "p4");
    assert.match(await verdict(page), /^Lost update/);
  });
});

test("an edit outlives another scenario and another visit", () =>
  visit(browser, { home, hash: "#scenario=p4" }, async (page) => {
    await edit(page, /t2/g, "zed");
    await pick(page, "Scenario", "g1b");
    await edit(page, /t2/g, "yan");
    await pick(page, "Scenario", "g1a");
    await page.goto("about:blank");
    await page.goto(home);
    await verdict(page);
    assert.match(await page.innerText(".subject"), /^g1a/);
    await page.getByRole("textbox").press("ControlOrMeta+z");
    await pick(page, "Scenario", "1");
    await verdict(page);
    assert.match(await page.innerText(".lanes"), /zed/);
    await page.goBack();
    await page.getByText(/^g1a on/).waitFor();
  }));

test("a header moves the menus, and the page says when they overrule it", () => {
  const header = "-- engine: mysql\n-- isolation: read-committed\n";
  const sql = header + simdb("show", "p4");
  return visit(browser, { home, hash: "#scenario=p4&engine=si" }, async (page) => {
    const subject = async () => (await verdict(page)) && page.innerText(".subject");
    await edit(page, /^/, header);
    assert.match(await subject(), /MySQL 9.6 at read-committed/);
    await pick(page, "Level", "serializable");
    assert.match(await subject(), /MySQL 9.6 at serializable/);
    await press(page, "Follow the file");
    assert.match(await subject(), /MySQL 9.6 at read-committed/);
    for (const [fields, target] of /** @type {[string, RegExp][]} */ ([
      ["engine=postgres", /PostgreSQL 18 at read-committed/],
      ["level=serializable", /MySQL 9.6 at serializable/],
      ["engine=ssi", /PostgreSQL 18 at serializable/],
      ["", /MySQL 9.6 at read-committed/],
    ])) {
      await follow(page, `sql=${pack(sql)}&${fields}`);
      assert.match(await subject(), target);
    }
    await follow(page, "scenario=banking&engine=ssi");
    assert.match(await subject(), /at serializable/);
  });
});

test("keys play, the hints lead to a deadlock, and the work can be copied and saved", () => {
  const hash = "#scenario=gap-lock-deadlock&engine=mysql&view=play";
  const permissions = ["clipboard-read", "clipboard-write"];
  return visit(browser, { home, hash, permissions }, async (page) => {
    assert.match(await verdict(page), /try to cause a deadlock/);
    await page.keyboard.press("2");
    await page.getByRole("button", { name: /^ben SELECT/ }).waitFor();
    await press(page, "Copy link");
    assert.match(await page.evaluate(() => navigator.clipboard.readText()), /moves=ben$/);
    await press(page, "Restart");
    await page.getByRole("button", { name: /^ben BEGIN/ }).waitFor();
    await followHints(page);
    assert.match(await verdict(page), /^A deadlock happens/);
    const [file] = await Promise.all([page.waitForEvent("download"), press(page, "Save")]);
    assert.equal(readFileSync(await file.path(), "utf8"), simdb("show", "gap-lock-deadlock"));
  });
});

test("uuids and large counts are those of the binary", () => {
  const sql = "a: SELECT uuid(), left('abc', 4294967296), substring_index('a,b', ',', 4294967297);";
  return visit(browser, { home, hash: `#engine=mysql&view=run&sql=${pack(sql)}` }, async (page) => {
    const file = join(SITE, "../word-size.sql");
    writeFileSync(file, sql);
    const [row] = JSON.parse(simdb("run", file, "--engine", "mysql", "--format", "json")).traces[0]
      .steps[0].rows;
    assert.deepEqual(row.slice(1), ["abc", "a,b"]);
    assert.ok((await page.innerText(".lanes")).includes(row.join(", ")));
  });
});

test("what a link holds stays text, and a bad link says what is wrong with it", () => {
  const markup = "<img src=x onerror=console.log(1)>";
  const sql = `\uFEFF# ${markup}\r\nCREATE TABLE t (v text);\r\n---\r\na: INSERT INTO t VALUES ('${markup}');\r\n`;
  return visit(browser, { home, hash: `#view=run&sql=${pack(sql)}` }, async (page) => {
    await verdict(page);
    for (const part of [".cm-content", ".lesson", ".lanes", ".versions"]) {
      assert.ok((await page.innerText(part)).includes(markup), part);
    }
    const nested = `a: SELECT ${"(".repeat(5000)}1${")".repeat(5000)};`;
    for (const [address, cause] of [
      [`scenario=${markup}`, `no built-in scenario is named \`${markup}`],
      ["scenario=p4&engine=oracle", "no engine is named"],
      ["scenario=p4&engine=ssi&level=read-committed", "means postgres at serializable"],
      [`sql=${pack(sql).slice(0, -20)}`, "cut short"],
      [`sql=${pack(" ".repeat(2 << 20))}`, "longer than 1 MiB"],
      [`sql=${pack(nested)}`, "Line 1: "],
    ]) {
      assert.ok((await follow(page, address)).includes(cause), cause);
    }
    assert.equal(await page.locator("img[src]").count(), 0);
  });
});
