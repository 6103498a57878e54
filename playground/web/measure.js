// Times searches in the page and in the binary on one thread, and prints a Markdown table.
//
//   SIMDB=target/release/simdb node playground/web/measure.js FILE:ENGINE:LEVEL…
//
// Both are measured in CPU time, as the median of a few runs. The page's is that of Chromium's renderers,
// so it includes drawing the report. It has searched once before, and so has compiled what it needs.

import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { SIMDB, launch } from "../../report/web/test/browser.js";
import { pack } from "./src/address.js";
import { follow, serve, verdict } from "./test/site.js";

const RUNS = 3;

const [browser, { home, close }] = await Promise.all([launch(), serve()]);
const [page, session] = [await browser.newPage(), await browser.newBrowserCDPSession()];
await page.goto(home);
await verdict(page);

async function rendererSeconds() {
  const { processInfo } = await session.send("SystemInfo.getProcessInfo");
  return processInfo
    .filter(({ type }) => type === "renderer")
    .reduce((sum, { cpuTime }) => sum + cpuTime, 0);
}

/** @param {string} address */
async function inPage(address) {
  await follow(page, "scenario=g0");
  const before = await rendererSeconds();
  await follow(page, address);
  return { seconds: (await rendererSeconds()) - before, report: await page.innerText(".document") };
}

/** @param {string[]} words */
function inBinary(words) {
  const script = 'TIMEFORMAT="%3U %3S"; time "$@"';
  const ran = spawnSync("bash", ["-c", script, "bash", SIMDB, ...words], { encoding: "utf8" });
  const [user, system] = ran.stderr.split(" ").map(Number);
  return { seconds: user + system, report: ran.stdout };
}

/** @param {{seconds: number, report: string}[]} runs */
function median(runs) {
  const { seconds, report } = runs.toSorted((one, other) => one.seconds - other.seconds)[
    runs.length >> 1
  ];
  return { seconds, text: `${seconds.toFixed(2)} s, ${/[\d,]+ states/.exec(report)}` };
}

console.log(
  "| search | binary | page | ratio | page's first run |\n| --- | --- | --- | --- | --- |",
);
for (const search of process.argv.slice(2)) {
  const [file, engine, level] = search.split(":");
  const address = `engine=${engine}&level=${level}&sql=${pack(readFileSync(file, "utf8"))}`;
  const first = await inPage(address);
  const pageRuns = [];
  const binaryRuns = [];
  for (let run = 0; run < RUNS; run++) {
    pageRuns.push(await inPage(address));
    binaryRuns.push(inBinary(["explore", file, "-e", engine, "-i", level, "--threads", "1"]));
  }
  const [ours, theirs] = [median(pageRuns), median(binaryRuns)];
  const ratio = (ours.seconds / theirs.seconds).toFixed(1);
  const name = `${basename(file, ".sql")} on ${engine} at ${level}`;
  console.log(
    `| ${name} | ${theirs.text} | ${ours.text} | ${ratio} | ${first.seconds.toFixed(2)} s |`,
  );
}
await Promise.all([browser.close(), close()]);
