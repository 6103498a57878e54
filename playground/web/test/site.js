// Serves the site that `scripts/playground build` has made.

import { join } from "node:path";
import { context } from "esbuild";
import { ROOT } from "../../../report/web/test/browser.js";

export const SITE = join(ROOT, "target/playground/site");

export async function serve() {
  const server = await context({ logLevel: "silent" });
  const { port } = await server.serve({ servedir: SITE, host: "127.0.0.1", port: 0 });
  return { home: `http://127.0.0.1:${port}/`, close: () => server.dispose() };
}

/**
 * The first line of the answer, once the page has it.
 * @param {import("playwright-core").Page} page
 */
export async function verdict(page) {
  return String(await page.locator('.result[aria-busy="false"] h1').first().textContent());
}

/**
 * Follows a link within the open page, and gives the first line of the answer.
 * @param {import("playwright-core").Page} page
 * @param {string} address
 * @returns {Promise<string>}
 */
export function follow(page, address) {
  return page.evaluate((address) => {
    const result = /** @type {Element} */ (document.querySelector(".result"));
    location.hash = address;
    return new Promise((resolve) => {
      const observer = new MutationObserver(() => {
        observer.disconnect();
        resolve(String(result.querySelector("h1")?.textContent));
      });
      observer.observe(result, { childList: true });
    });
  }, address);
}
