// Bundles the site into target/playground/site, round the WebAssembly that `scripts/playground` has
// made. With `--serve`, it then serves that on this machine alone.

import { execFileSync } from "node:child_process";
import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { context } from "esbuild";
import { lessons } from "./lessons.js";

const here = fileURLToPath(new URL(".", import.meta.url));
const built = join(here, "../../target/playground");
const site = join(built, "site");

const course = lessons(readFileSync(join(here, "../../docs/course.md"), "utf8"));
writeFileSync(join(built, "course.json"), JSON.stringify(course));

rmSync(site, { recursive: true, force: true });
const bundler = await context({
  entryPoints: ["main.js", "worker.js", "playground.css"].map((file) => join(here, "src", file)),
  alias: {
    "simdb-wasm": join(built, "bindings/simdb.js"),
    "simdb-course": join(built, "course.json"),
  },
  outdir: site,
  bundle: true,
  minify: true,
  format: "esm",
});
await bundler.rebuild();
copyFileSync(join(here, "index.html"), join(site, "index.html"));
// A static host offers gzip at best, which leaves half as much again. The page unpacks this itself.
const wasm = join(built, "bindings/simdb_bg.wasm");
const packed = execFileSync("xz", ["--stdout", "--check=crc32", wasm], { maxBuffer: Infinity });
writeFileSync(join(site, "simdb.wasm.xz"), packed);

if (process.argv.includes("--serve")) {
  const { port } = await bundler.serve({ servedir: site, host: "127.0.0.1" });
  console.log(`The playground is at http://127.0.0.1:${port}/`);
} else {
  await bundler.dispose();
}
