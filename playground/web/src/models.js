// The page's side of the worker. A search cannot be spoken to while it runs, so to stop one is to end its worker.

import xz from "xz-decompress";
import { Refusal } from "./refusal.js";

/** WebAssembly never gives memory back, so a worker that has grown past this is replaced. */
const MOST_IDLE_BYTES = 256 << 20;

/** @param {(soFar: string) => void} onProgress */
export async function loadModels(onProgress) {
  const [packed, script] = await Promise.all(["simdb.wasm.xz", "worker.js"].map(download));
  const module = await WebAssembly.compile(
    await new Response(new xz.XzReadableStream(packed.stream())).arrayBuffer(),
  );
  // Each new worker runs this copy, so the page goes on working when the network has gone.
  const source = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
  let worker = start();
  let isBusy = false;

  function start() {
    const started = new Worker(source, { type: "module" });
    started.postMessage(module);
    return started;
  }

  function restart() {
    worker.onmessage = worker.onerror = null;
    worker.terminate();
    [worker, isBusy] = [start(), false];
  }

  /** Gives up the question that is under way, whose promise then never settles. */
  function stop() {
    if (isBusy) restart();
  }

  /**
   * @template {keyof Answers} Task
   * @param {Task} task
   * @param {Question} question
   * @returns {Promise<Answers[Task]>}
   */
  function ask(task, question) {
    stop();
    isBusy = true;
    worker.postMessage(JSON.stringify({ task, ...question }));
    return new Promise((resolve, reject) => {
      /** @param {string} cause */
      const fail = (cause) => {
        restart();
        const help = "the `simdb` command has more memory and more stack than a page";
        reject(Refusal.of(`the model stopped with no answer: ${cause}`, help));
      };
      worker.onerror = () => fail("its worker could not be started");
      worker.onmessage = ({ data: { progress, failure, reply, bytes } }) => {
        if (progress) return onProgress(progress);
        if (failure) return fail(failure);
        isBusy = false;
        if (bytes > MOST_IDLE_BYTES) restart();
        const { answer, problems } = JSON.parse(reply);
        return problems ? reject(new Refusal(problems)) : resolve(answer);
      };
    });
  }

  return { ask, stop };
}

/** @param {string} file */
async function download(file) {
  const response = await fetch(file);
  if (!response.ok) throw new Error(`the server answers ${response.status} for ${file}`);
  return response.blob();
}
