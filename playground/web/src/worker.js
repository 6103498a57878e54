// Runs the models off the page's thread. The first message is the compiled module, and each later one a request.

import load, { answer } from "simdb-wasm";

const MILLISECONDS_PER_REPORT = 100;
let reported = 0;
let panic = "";

// What the Rust side calls.
Object.assign(globalThis, {
  simdb: {
    /** @param {string} progress */
    progress(progress) {
      if (performance.now() - reported < MILLISECONDS_PER_REPORT) return;
      reported = performance.now();
      postMessage({ progress });
    },
    /** @param {string} message */
    panicked(message) {
      panic = message;
    },
  },
});

/** @type {ReturnType<typeof load>} */
let loaded;

addEventListener("message", async ({ data }) => {
  if (typeof data !== "string") {
    loaded = load({ module_or_path: data });
    return;
  }
  try {
    const { memory } = await loaded;
    reported = performance.now();
    postMessage({ reply: answer(data), bytes: memory.buffer.byteLength });
  } catch (error) {
    postMessage({ failure: panic || String(error) });
  }
});
