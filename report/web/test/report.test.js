// Reads simdb's reports in Chromium, as a student would.

import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { PHONE, ROOT, SIZES, clickThrough, inspect, isInSight } from "./browser.js";
import { launch, simdb, visit } from "./browser.js";

/** @typedef {import("playwright-core").Page} Page */

const folder = mkdtempSync(join(tmpdir(), "simdb-report-"));
const browser = await launch();
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/**
 * @param {string} name
 * @param {string} text
 */
function save(name, text) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

/**
 * Opens the report of a command offline.
 * @param {string | string[]} command
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: Page) => Promise<void>} examine
 */
function withReport(command, options, examine) {
  const words = typeof command === "string" ? command.split(" ") : command;
  const home = pathToFileURL(save("report.html", simdb(...words, "--format", "html"))).href;
  return visit(browser, { home, offline: true, ...options }, examine);
}

/** @type {(page: Page, name: string) => Promise<void>} */
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();

/** @param {import("playwright-core").Locator} graph */
const labelsFit = (graph) =>
  graph.locator(".node").evaluateAll((nodes) =>
    nodes.map((node) => {
      const [box, text] = [...node.querySelectorAll("rect, text")].map((it) =>
        it.getBoundingClientRect(),
      );
      return text.width < box.width;
    }),
  );

/** Three clients with long names take rows in a circle, after many steps. */
const CIRCLE = save(
  "circle.sql",
  `CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (0, 0), (1, 0), (2, 0);
---
${[
  "BEGIN",
  ...Array(5).fill("UPDATE t SET v = v + 1 WHERE id = OWN"),
  "UPDATE t SET v = 0 WHERE id = NEXT",
  "COMMIT",
]
  .flatMap((sql) =>
    ["the_nightly_reconciliation_job", "checkout", "the_nightly_inventory_job"].map(
      (name, at) => `${name}: ${sql.replace("OWN", `${at}`).replace("NEXT", `${(at + 1) % 3}`)};`,
    ),
  )
  .join("\n")}`,
);

test("buttons and keys step forward and back, and the address keeps the place", () =>
  withReport("explore g2-item --engine si", {}, async (page) => {
    const position = () => page.innerText(".position");
    const current = () => page.innerText("[aria-current] th");
    await press(page, "Next");
    await page.keyboard.press("ArrowRight");
    await press(page, "Back");
    assert.equal(await position(), `step ${await current()}`);
    assert.equal(await page.locator(".future").count(), 6);
    assert.equal(await page.locator(".version").count(), 2);
    for (const key of ["End", "ArrowRight", "ArrowLeft"]) await page.keyboard.press(key);
    await page.waitForURL(/#0.6$/);
    await page.reload();
    assert.equal(await page.locator(".future").count(), 1);
    assert.equal(await position(), `step ${await current()}`);
    assert.equal(await page.locator(".version").count(), 4);
    assert.equal(await page.locator(".version.uncommitted").count(), 1);
    assert.equal(await page.locator(".dependencies .edge.cycle").count(), 2);
  }));

for (const [size, options] of SIZES) {
  test(`on a ${size}, Next stays under the pointer and the step stays in sight`, () =>
    withReport(["run", CIRCLE, "--engine", "mysql"], options, async (page) => {
      assert.ok((await clickThrough(page)) > 24);
      // Lanes are named in their header, or where they overlap, on each step.
      const names = size === "desktop" ? ".lanes thead .badge" : "[aria-current] .badge";
      assert.ok(await isInSight(page.locator(names).last()));
      // One frame holds all of a row's versions, however many lines they take.
      const chain = page.locator(".chain").first();
      const tops = await chain
        .locator(".version")
        .evaluateAll((all) => all.map((it) => it.getBoundingClientRect().top));
      assert.ok(new Set(tops).size > 1);
      assert.equal(await chain.evaluate((it) => getComputedStyle(it).borderStyle), "solid");
      await inspect(page, `report-long-${size}`);
    }));

  test(`on a ${size}, a write skew is taught in words`, () =>
    withReport("explore g2-item --engine si", options, async (page) => {
      await inspect(page, `report-write-skew-${size}`);
      assert.match(await page.innerText(".lesson"), /two transactions read the same rows/);
      assert.match(await page.innerText(".moral"), /form a cycle.*not serializable/);
      assert.match(await page.innerText(".terms"), /rw\s+Read, then write/);
    }));

  test(`on a ${size}, the matrix keeps its headers, and a cell has a link and a way back`, () =>
    withReport("matrix g1a g1b g1c p4 g2-item", options, async (page) => {
      const matrix = page.locator(".matrix");
      assert.match(await matrix.innerText(), /p4\s*lost update/);
      assert.match(await page.innerText(".terms"), /40001\s+PostgreSQL's serialization/);
      assert.match(await page.innerText(".terms"), /1020\s+MariaDB's/);
      await page.setViewportSize({ ...options.viewport, height: 240 });
      await matrix.evaluate((box) => box.scrollIntoView());
      await matrix.evaluate((box) => box.scrollTo(box.scrollWidth, box.scrollHeight));
      assert.ok(await isInSight(matrix.locator("th[scope=col]").last()));
      assert.ok(await isInSight(matrix.locator("th[scope=row]").last()));
      await page.setViewportSize(options.viewport);
      await inspect(page, `report-matrix-${size}`);

      const cell = page.getByRole("button", {
        name: "40001: g2-item on PostgreSQL 18 at serializable",
      });
      await cell.click();
      const title = page.locator(".exhibit h2");
      assert.match(
        await title.innerText(),
        /write skew \(G2-item\) is prevented by the error 40001/,
      );
      assert.ok(await isInSight(title));
      await page.goBack();
      assert.ok(await isInSight(cell));
      await cell.click();
      await page.reload();
      assert.match(await page.innerText(".lanes"), /40001/);
      await press(page, "‹ Back to the matrix");
      assert.ok(await isInSight(cell));
    }));
}

test("the keyboard crosses the matrix by arrows, and the focus follows", () =>
  withReport("matrix g1b g1a p4 --engine postgres", {}, async (page) => {
    const focused = () =>
      page.evaluate(() => document.activeElement?.ariaLabel ?? document.activeElement?.textContent);
    for (const key of ["Tab", "Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"]) {
      await page.keyboard.press(key);
    }
    assert.match(String(await focused()), /^p4 on PostgreSQL 18 at read-committed: lost update/);
    await page.keyboard.press("Shift+Tab");
    await page.keyboard.press("Enter");
    assert.equal(await focused(), "YES: p4 on PostgreSQL 18 at read-committed");
  }));

test("a prevented cell explains the cycle of another anomaly", () => {
  const skew = save(
    "skew.sql",
    simdb("show", "g2-item").replace("about: G2-item", "about: G-single"),
  );
  return withReport(["matrix", skew], {}, async (page) => {
    await page.getByRole("button", { name: /PostgreSQL 18 at repeatable-read/ }).click();
    assert.match(
      await page.innerText(".exhibit"),
      /G-single is prevented[^]*still shows write skew/,
    );
  });
});

for (const engine of ["postgres", "mysql", "mariadb"]) {
  test(`on ${engine} a deadlock is drawn, and then its victim`, () =>
    withReport(["run", CIRCLE, "--engine", engine], { colorScheme: "dark" }, async (page) => {
      const figure = page.locator(".deadlock");
      while (!(await figure.count())) {
        assert.ok(await page.locator(".future").count(), "the schedule ends with no cycle drawn");
        await page.keyboard.press("ArrowRight");
      }
      assert.equal(await figure.locator(".edge.cycle").count(), 3);
      assert.equal(await page.locator(".held .wait").count(), 3);
      assert.deepEqual(await labelsFit(figure), [true, true, true]);
      await inspect(page, `report-cycle-${engine}`);
      await page.keyboard.press("ArrowRight");
      const victim = await figure.locator(".victim title").textContent();
      assert.match(
        await page.innerText(".now"),
        new RegExp(`^${victim}.*✗ (40P01|1213)[^]*victim is ${victim}`),
      );
    }));
}

test("on a phone a cycle of three is whole, and InnoDB shows all who block a waiter", () => {
  const steps = ["BEGIN", "SELECT v FROM t LOCK IN SHARE MODE"].flatMap((sql) =>
    ["c", "a", "b"].map((name) => `${name}: ${sql};`),
  );
  const shared = `CREATE TABLE t (id int PRIMARY KEY, v int);\nINSERT INTO t VALUES (1, 0);\n---\n${steps.join("\n")}\na: DELETE FROM t;\nb: DELETE FROM t;`;
  return withReport(["run", CIRCLE], PHONE, async (page) => {
    while (!(await page.locator(".deadlock").count())) await press(page, "Next");
    for (const node of await page.locator(".deadlock .node").all())
      assert.ok(await isInSight(node));
    await inspect(page, "report-cycle-phone");
    await withReport(
      ["run", save("shared.sql", shared), "--engine", "mariadb"],
      {},
      async (other) => {
        await other.locator(".lanes tbody tr").nth(6).click();
        assert.equal(await other.locator(".waiting").count(), 2);
      },
    );
  });
});

test("the versions have the columns of their moment", () => {
  const steps = [
    "SELECT 1",
    "ALTER TABLE t DROP old",
    "ALTER TABLE t ADD w int DEFAULT 9",
    "ALTER TABLE t RENAME TO u",
  ];
  const sql = `CREATE TABLE t (id int PRIMARY KEY, old int);\nINSERT INTO t VALUES (1, 5);\n---\na: ${steps.join(";\na: ")};`;
  return withReport(["run", save("migration.sql", sql)], {}, async (page) => {
    assert.match(await page.innerText(".versions"), /t\(id, old\)\s+\(1, 5\)/);
    await page.keyboard.press("End");
    assert.match(await page.innerText(".versions"), /u\(id, w\)\s+\(1, 9\)/);
  });
});

test("the matrix of a file that is about nothing shows a deadlock that its own order misses", () => {
  const steps = [
    "BEGIN",
    "UPDATE t SET v = 1 WHERE id = :one",
    "UPDATE t SET v = 1 WHERE id = :other",
    "COMMIT",
  ];
  const sql = `CREATE TABLE t (id int PRIMARY KEY, v int);
INSERT INTO t VALUES (1, 0), (2, 0);
---
c: CLIENTS 2
c: CHOOSE (one, other) IN ((1, 2), (2, 1))
c: ${steps.join(";\nc: ")};`;
  return withReport(["matrix", save("plain.sql", sql)], {}, async (page) => {
    await page
      .getByRole("button", { name: /^deadlock: .* PostgreSQL 18 at read-committed/ })
      .click();
    assert.match(await page.innerText(".exhibit h2"), /a deadlock is possible/);
  });
});

test("gap locks lie on a number line, and a wait names its holder", () =>
  withReport("run gap-lock-deadlock --engine mysql", PHONE, async (page) => {
    for (let step = 1; step < 5; step++) await press(page, "Next");
    assert.match(await page.innerText(".waiting"), /ana\s+waits for\s+ben/);
    assert.match(await page.innerText(".now"), /ben holds X,GAP/);
    const box = (/** @type {string} */ selector) => page.locator(selector).boundingBox();
    const [low, bar, high] = await Promise.all(
      [".key:text('10')", ".bar.wanted", ".key:text('20')"].map(box),
    );
    assert.ok(low && bar && high && low.x < bar.x && bar.x < high.x, "it waits between 10 and 20");
    await press(page, "Next");
    await inspect(page, "report-gap-locks-phone");
  }));

test("a clean result shows the SQL of the steps that it cites", () =>
  withReport("explore g1a", {}, async (page) => {
    const step = page.locator(".steps tr", { hasText: "SELECT balance" });
    assert.equal(await step.locator("th").innerText(), "4");
    await inspect(page, "report-clean");
  }));

test("each button of a diff has its own label, and brings its schedule into sight", () =>
  withReport("diff p4 mysql mariadb", PHONE, async (page) => {
    const labels = await page.locator(".openers button").allInnerTexts();
    assert.equal(new Set(labels).size, 4);
    await press(page, labels[3]);
    assert.equal(await page.innerText(".exhibit h2"), labels[3]);
    assert.ok(await isInSight(page.locator(".exhibit [aria-current]")));
  }));

test("long names fit the graph of dependencies", () => {
  const named = simdb("show", "g2-item").replaceAll(
    /^t(\d)/gm,
    "the_nightly_reconciliation_job_$1",
  );
  return withReport(["explore", save("named.sql", named)], PHONE, async (page) => {
    assert.deepEqual(await labelsFit(page.locator(".dependencies")), [true, true]);
  });
});

test("on a long page of checks, the first button and the last bring their schedules into sight", () => {
  const traces = readFileSync(join(ROOT, "recorder/traces/mysql.jsonl"), "utf8").split("\n");
  const file = save("traces.jsonl", traces.slice(0, 60).join("\n"));
  return withReport(["check", file], PHONE, async (page) => {
    const openers = page.locator(".openers button");
    assert.ok((await openers.count()) > 10);
    for (const opener of [openers.last(), openers.first()]) {
      await opener.click();
      assert.equal(await page.innerText(".exhibit h2"), await opener.innerText());
      assert.ok(await isInSight(page.locator(".exhibit h2")));
    }
  });
});

test("the theme button overrides the system's", () =>
  withReport("run p4", { colorScheme: "dark" }, async (page) => {
    const paper = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const dark = await paper();
    await press(page, "Light or dark");
    assert.notEqual(await paper(), dark);
  }));

const MARKUP = "</script><!--<script><img src=x onerror=console.log(1)>&amp;";
const MARKED_UP = save(
  "<b>.sql",
  [
    `# ${MARKUP}`,
    "CREATE TABLE t (id text PRIMARY KEY);",
    "---",
    ...["a", "b"].flatMap((name) =>
      ["BEGIN", "SELECT * FROM t", `INSERT INTO t VALUES ('${MARKUP}${name}')`, "COMMIT"].map(
        (sql) => `${name}: ${sql};`,
      ),
    ),
  ].join("\n"),
);

test("markup in SQL, data and names stays text", () =>
  withReport(["explore", MARKED_UP], {}, async (page) => {
    await page.keyboard.press("End");
    for (const part of [".lesson", ".lanes", ".versions", ".dependencies", ".facts"]) {
      assert.ok((await page.innerText(part)).includes(MARKUP), part);
    }
    assert.match(await page.title(), /<b>\.sql/);
    assert.equal(await page.locator("img").count(), 0);
  }));

test("Mermaid parses each graph", async () => {
  const page = await browser.newPage();
  await page.addScriptTag({ path: join(ROOT, "node_modules/mermaid/dist/mermaid.min.js") });
  /** @param {string} graph */
  const parse = (graph) => page.evaluate(`mermaid.parse(${JSON.stringify(graph)})`);
  for (const command of [
    ["run", "p4"],
    ["explore", "g2-item"],
    ["explore", "g1a"],
    ["diff", "p4", "mysql", "mariadb"],
    ["run", MARKED_UP],
  ]) {
    await parse(simdb(...command, "--format", "mermaid"));
  }
  await assert.rejects(parse('flowchart LR\n  subgraph g0 [""]\n  end\n'));
});
