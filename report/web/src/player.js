// Steps through one schedule: a lane for each client, the inside of the engine, and the controls.
//
// The player is never taller than the window, and no step changes its size. Its parts scroll inside
// it, so the buttons stay under the pointer and the present step stays in sight.

import { badge, button, drawLine, fill, html, hue, pane, reveal, set } from "./dom.js";
import { drawLocks, drawVersions } from "./scene.js";

/** In rem. Lanes that would be narrower overlap instead. */
const NARROWEST_LANE = 12;

/**
 * @typedef {object} PlayerOptions
 * @property {number} at The beat to begin at.
 * @property {(at: number) => void} [onStep]
 * @property {{buttons: HTMLElement, remarks: Line[], scene: Scene}} [game] For a schedule that is still
 *   being made: its own buttons, what it has to say, and the engine as it now stands.
 */

/**
 * @param {Story} story
 * @param {PlayerOptions} options
 */
export function createPlayer({ clients, beats, ending }, { at, onStep, game }) {
  let position = 0;
  const lanes = drawLanes(clients, beats);
  const rows = [...lanes.tBodies[0].rows];
  const end = ending.length > 0 && html("div", "ending", ...ending.map(drawLine));
  const schedule = pane("Schedule", lanes, end);
  const [versions, locks] = [pane("Row versions"), pane("Locks and waits")];
  const now = set(pane("The present step"), { class: "pane now", "aria-live": "polite" });
  const stepper = createStepper(beats, (wanted) => {
    step(wanted);
    keepInSight();
  });
  const inside = html(
    "div",
    "inside",
    html("section", "versions", html("h3", "", "Row versions, oldest first"), versions),
    html("section", "locks", html("h3", "", "Locks and waits"), locks),
  );
  const hasScenes = !!game || beats.some(({ scene }) => scene);
  const element = html(
    "div",
    `player ${hasScenes ? "staged" : ""} ${game ? "game" : ""}`,
    html("div", "stage", html("section", "schedule", schedule), hasScenes && inside),
    html("div", "controls", now, game?.buttons ?? stepper.element),
  );

  /** @param {number} last */
  const sceneAt = (last) => beats.findLast(({ scene }, at) => scene && at <= last)?.scene;

  /** @param {number} wanted */
  function show(wanted) {
    position = Math.max(0, Math.min(wanted, beats.length - 1));
    rows.forEach((row, at) => {
      row.classList.toggle("future", at > position);
      row.ariaCurrent = at === position ? "step" : null;
    });
    // One statement that is sent can bring about several beats.
    const sent = beats.findLastIndex(({ resumed, step }, at) => at <= position && !resumed && step);
    const since = beats.slice(Math.max(0, sent), position + 1);
    const told = (game ? since : since.slice(-1)).flatMap((beat) => drawBeat(beat, clients));
    fill(now, ...(game?.remarks ?? []).map(drawLine), ...told).scrollTop = 0;
    stepper.show(position);
    const scene = sceneAt(position) ?? game?.scene;
    if (scene) {
      // A victim stays on show until somebody sends another statement.
      const deadlock = since.findLast((beat) => beat.deadlock)?.deadlock;
      fill(versions, ...drawVersions(scene, sceneAt(position - 1), clients));
      fill(locks, ...drawLocks(scene, deadlock, clients));
      if (deadlock || scene.waits.length) locks.scrollTop = 0;
    }
    revealChanges();
  }

  function revealChanges() {
    const covered = lanes.tHead?.offsetHeight;
    if (end && position === beats.length - 1) reveal(schedule, end, covered);
    if (rows.length) reveal(schedule, rows[position], covered);
    const changed = [...versions.querySelectorAll(".changed")].at(-1);
    if (changed) reveal(versions, changed);
  }

  /** @param {number} wanted */
  function step(wanted) {
    show(wanted);
    onStep?.(position);
  }

  // The controls stick to the window's foot, so they do not move when the player's foot scrolls up to it.
  function keepInSight() {
    if (element.getBoundingClientRect().bottom > innerHeight)
      element.scrollIntoView({ block: "end" });
    else if (rows[position]?.getBoundingClientRect().top < 0) element.scrollIntoView();
  }

  rows.forEach((row, at) => row.addEventListener("click", () => step(at)));
  fitLanes(schedule, clients.length, revealChanges);
  show(at);
  return { element, show, keepInSight };
}

/**
 * @param {string[]} clients
 * @param {Pick<Beat, "client" | "step" | "sql" | "resumed" | "results">[]} beats
 */
export function drawLanes(clients, beats) {
  const names = clients.map((_, client) => html("th", "", badge(clients, client)));
  const rows = beats.map((beat) => {
    const lanes = clients.map(() => html("td", ""));
    const sql = html("code", beat.resumed ? "resumed" : "", beat.sql);
    const box = html("div", `beat ${hue(beat.client)}`, badge(clients, beat.client), sql);
    box.append(...beat.results.map(drawLine));
    box.style.setProperty("--across", String(beat.client / Math.max(1, clients.length - 1)));
    lanes[beat.client].append(box);
    return html("tr", "", html("th", "", String(beat.step ?? "–")), ...lanes);
  });
  const head = html("thead", "", html("tr", "", html("th", "", "step"), ...names));
  const table = html("table", "lanes", head, html("tbody", "", ...rows));
  const digits = beats.reduce((most, { step }) => Math.max(most, String(step ?? "").length), 2);
  table.style.setProperty("--digits", String(digits));
  return table;
}

/**
 * @param {HTMLElement} box What holds the lanes.
 * @param {number} count
 * @param {() => void} [onFit]
 */
export function fitLanes(box, count, onFit) {
  // Changing the layout while it is being observed would start another round.
  const fit = () => {
    const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
    box.classList.toggle("overlapping", box.offsetWidth < NARROWEST_LANE * rem * count);
    onFit?.();
  };
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(box, { box: "border-box" });
  requestAnimationFrame(fit);
}

/**
 * @param {Beat} beat
 * @param {string[]} clients
 */
function drawBeat({ client, sql, results, notes }, clients) {
  const what = html("p", "what", badge(clients, client), " ", html("code", "", sql));
  what.append(...results.map(({ tone, text }) => html("span", tone, ` ${text}`)));
  return [what, ...notes.map((note) => html("p", "", note))];
}

/**
 * A step that waits has several beats. Only steps are numbered, as they are in every sentence.
 * @param {Beat[]} beats
 * @param {(at: number) => void} go
 */
function createStepper(beats, go) {
  let position = 0;
  /** @type {(text: string, label: string, key: string, to: () => number) => HTMLButtonElement} */
  const mover = (text, label, key, to) =>
    set(
      button("", () => go(to()), text),
      { "aria-label": label, "aria-keyshortcuts": key },
    );
  const backward = [
    mover("|‹", "First step", "Home", () => 0),
    mover("‹ Back", "Back", "ArrowLeft", () => position - 1),
  ];
  const forward = [
    mover("Next ›", "Next", "ArrowRight", () => position + 1),
    mover("›|", "Last step", "End", () => Infinity),
  ];
  forward[0].className = "primary";
  const name = html("span", "");
  const progress = set(html("progress", ""), { max: beats.length, "aria-label": "Progress" });
  return {
    element: html("div", "buttons", ...backward, html("p", "position", name, progress), ...forward),
    /** @param {number} at */
    show(at) {
      position = at;
      const step = beats[at]?.step ?? null;
      name.textContent = step === null ? "rollback" : `step ${step}`;
      progress.value = at + 1;
      for (const mover of backward) mover.ariaDisabled = String(at === 0);
      for (const mover of forward) mover.ariaDisabled = String(at >= beats.length - 1);
    },
  };
}

/** Lets keys press the buttons of the schedule that has the focus, or else of the first on the page. */
export function stepByKeys() {
  document.addEventListener("keydown", (event) => {
    const target = /** @type {Element} */ (event.target);
    const isModified = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
    if (isModified || target.closest("input, select, [contenteditable], .course, .facts")) return;
    const buttons = (target.closest(".exhibit") ?? document).querySelectorAll("button");
    const mover = [...buttons].find((it) => it.ariaKeyShortcuts === event.key && it.offsetParent);
    if (!mover) return;
    event.preventDefault();
    mover.click();
  });
}
