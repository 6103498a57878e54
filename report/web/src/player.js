// Opens one schedule, and steps through it by button, key or a click on a step.
/* global html, byId, badge, hue, drawScene, drawGraph */

/** @type {Exhibit[]} */
const exhibits = JSON.parse(byId("exhibits").textContent);
/** @type {NodeListOf<HTMLButtonElement>} */
const openers = document.querySelectorAll("[data-exhibit]");

/** @type {Story | undefined} */
let story;
let position = 0;

/** @param {Line} line */
function drawLine({ tone, text }) {
  return html("p", tone, text);
}

/** @param {number} index */
function openExhibit(index) {
  const exhibit = exhibits[index];
  story = exhibit.story;
  for (const opener of openers)
    opener.ariaPressed = String(opener.dataset.exhibit === String(index));
  byId("exhibit").hidden = false;
  byId("exhibit-title").textContent = exhibit.title;
  byId("replay").textContent = exhibit.replay;
  byId("exhibit-preface").replaceChildren(
    ...exhibit.preface.map((text) => html("p", "preface", text)),
  );
  byId("ending").replaceChildren(...story.ending.map(drawLine));
  drawLanes(story);
  fitLanes();
  drawGraph(exhibit.graph);
  show(0);
}

/** @param {Story} story */
function drawLanes({ clients, beats }) {
  const names = clients.map((_, client) => html("th", "", badge(clients, client)));
  const rows = beats.map((beat, at) => {
    const lanes = clients.map(() => html("td", ""));
    const sql = html("code", beat.resumed ? "resumed" : "", beat.sql);
    const box = html("div", `beat ${hue(beat.client)}`, badge(clients, beat.client), sql);
    box.append(...beat.results.map(drawLine));
    box.style.setProperty("--across", String(beat.client / Math.max(1, clients.length - 1)));
    lanes[beat.client].append(box);
    const row = html("tr", "", html("th", "", String(beat.step ?? "")), ...lanes);
    row.addEventListener("click", () => show(at));
    return row;
  });
  const lanes = byId("lanes");
  const digits = beats.reduce((most, { step }) => Math.max(most, String(step ?? "").length), 2);
  lanes.style.setProperty("--digits", String(digits));

  lanes.replaceChildren(
    html("thead", "", html("tr", "", html("th", "", "#"), ...names)),
    html("tbody", "", ...rows),
  );
}

// Lanes that would be too narrow to read overlap instead.
function fitLanes() {
  const lanes = byId("lanes");
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  lanes.classList.toggle(
    "overlapping",
    lanes.clientWidth < 13 * rem * (story?.clients.length ?? 0),
  );
}
addEventListener("resize", fitLanes);

/** @param {number} wanted */
function show(wanted) {
  if (!story) return;
  const { clients, beats } = story;
  position = Math.max(0, Math.min(wanted, beats.length - 1));
  document.querySelectorAll("#lanes tbody tr").forEach((row, at) => {
    row.classList.toggle("future", at > position);
    row.ariaCurrent = at === position ? "step" : null;
  });
  const beat = beats[position];
  const what = html("p", "what", badge(clients, beat.client), " ", html("code", "", beat.sql));
  what.append(...beat.results.map(({ tone, text }) => html("span", tone, ` ${text}`)));
  byId("now").replaceChildren(what, ...beat.notes.map((note) => html("p", "", note)));
  byId("position").textContent = `${position + 1} of ${beats.length}`;
  for (const id of ["first", "back"]) byId(id).ariaDisabled = String(position === 0);
  for (const id of ["next", "last"]) byId(id).ariaDisabled = String(position === beats.length - 1);
  drawScene(beats.findLast(({ scene }, at) => scene && at <= position)?.scene, clients);
}

/** @type {[button: string, key: string, destination: () => number][]} */
const MOVES = [
  ["first", "Home", () => 0],
  ["back", "ArrowLeft", () => position - 1],
  ["next", "ArrowRight", () => position + 1],
  ["last", "End", () => Infinity],
];

for (const [button, key, destination] of MOVES) {
  byId(button).addEventListener("click", () => show(destination()));
  document.addEventListener("keydown", (event) => {
    if (!story || event.key !== key || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    show(destination());
    document.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  });
}

const inMatrix = document.getElementById("matrix") !== null;
for (const opener of openers) {
  opener.addEventListener("click", () => {
    openExhibit(Number(opener.dataset.exhibit));
    if (inMatrix) byId("exhibit").scrollIntoView();
  });
}
if (exhibits.length && !inMatrix) openExhibit(0);

byId("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme
    ? style.colorScheme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});
