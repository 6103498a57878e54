// The page's state as the part of its address after `#`, which a browser never sends anywhere.

import { deflateSync, inflateSync, strToU8 } from "fflate";
import { Refusal } from "./refusal.js";

/** @type {ViewName[]} */
export const VIEWS = ["explore", "run", "play", "fix", "compare", "matrix"];
/** What a scenario is called once it is no longer a built-in. */
export const OWN_NAME = "mine.sql";
const OPENING = "scenario=doctors-on-call&engine=si";
const MOST_SQL_BYTES = 1 << 20;

/**
 * @param {string} address
 * @param {Catalogue} catalogue
 * @returns {State}
 */
export function parseAddress(address, catalogue) {
  const given = new URLSearchParams(address);
  const fields =
    given.has("scenario") || given.has("sql")
      ? given
      : new URLSearchParams(`${address}&${OPENING}`);
  const [name, sql] = [fields.get("scenario") ?? "", fields.get("sql")];
  const builtIn = catalogue.scenarios.find((known) => known.name === name);
  if (sql === null && !builtIn) throw damaged(`no built-in scenario is named \`${name}\``);
  const scenario =
    sql === null
      ? { name, text: null }
      : { name: /^[\w-]+\.sql$/.test(name) ? name : OWN_NAME, text: unpack(sql) };
  const engine = fields.get("engine") ?? "postgres";
  const level = fields.get("level") ?? (isAlias(engine, catalogue) ? null : builtIn?.level);
  const target = parseTarget(engine, level, catalogue);
  const [otherEngine, otherLevel] = fields.get("other")?.split(":") ?? [];
  /** @param {string} field */
  const list = (field) => fields.get(field)?.split(",") ?? [];
  return {
    scenario,
    target,
    view: VIEWS.find((view) => view === fields.get("view")) ?? "explore",
    other: otherEngine
      ? parseTarget(otherEngine, otherLevel, catalogue)
      : rivalOf(target, catalogue),
    moves: list("moves"),
    places: list("at"),
    lesson: Number(fields.get("lesson")) || null,
    challenge: Number(fields.get("challenge")) || null,
  };
}

/**
 * The halves of the state's target that the address names, and so takes out of a header's hands.
 * @param {string} address
 * @param {State} state
 * @param {Catalogue} catalogue
 * @returns {Partial<Target>}
 */
export function fixedBy(address, { target }, catalogue) {
  const given = new URLSearchParams(address);
  const engine = given.get("engine");
  const hasLevel = given.has("level") || (!!engine && isAlias(engine, catalogue));
  return { ...(engine && { engine: target.engine }), ...(hasLevel && { level: target.level }) };
}

/**
 * What to compare a target with, until the user picks something.
 * @param {Target} target
 * @param {Catalogue} catalogue
 */
export function rivalOf({ engine, level }, catalogue) {
  return parseTarget(engine.startsWith("postgres") ? "mysql" : "postgres", level, catalogue);
}

/** @param {State} state */
export function spellAddress({ scenario, target, view, other, moves, places, lesson, challenge }) {
  const fields = {
    scenario: scenario.name,
    ...target,
    view: view !== "explore" && view,
    other: view === "compare" && spellTarget(other),
    moves: moves.join(),
    at: places.join(),
    lesson,
    challenge,
  };
  const given = Object.entries(fields).filter(([, value]) => value);
  const address = new URLSearchParams(given.map(([field, value]) => [field, String(value)]));
  if (scenario.text !== null) address.set("sql", pack(scenario.text));
  return String(address).replaceAll("%2C", ",").replaceAll("%3A", ":");
}

/** @param {Target} target */
export function spellTarget({ engine, level }) {
  return `${engine}:${level}`;
}

/**
 * Whether the name fixes a level too, as `ssi` does.
 * @param {string} name
 * @param {Catalogue} catalogue
 */
function isAlias(name, { engines }) {
  return engines.some((it) => it.name === name && name !== it.server && name !== it.release);
}

/**
 * @param {string} name
 * @param {string | null | undefined} level
 * @param {Catalogue} catalogue
 */
function parseTarget(name, level, catalogue) {
  const engine = catalogue.engines.find((known) => known.name === name);
  if (!engine) throw damaged(`no engine is named \`${name}\``);
  if (level && !catalogue.levels.includes(level)) throw damaged(`no level is named \`${level}\``);
  if (level && level !== engine.level && isAlias(name, catalogue)) {
    throw damaged(`\`${name}\` means ${engine.server} at ${engine.level}, and not at ${level}`);
  }
  return { engine: engine.release, level: level || engine.level };
}

/** @param {string} text */
export function pack(text) {
  const bytes = Array.from(deflateSync(strToU8(text)), (byte) => String.fromCharCode(byte));
  return btoa(bytes.join("")).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** @param {string} packed */
function unpack(packed) {
  let bytes;
  try {
    const binary = atob(packed.replaceAll("-", "+").replaceAll("_", "/"));
    const deflated = Uint8Array.from(binary, (byte) => byte.charCodeAt(0));
    bytes = inflateSync(deflated, { out: new Uint8Array(MOST_SQL_BYTES + 1) });
  } catch {
    throw damaged("its SQL is damaged or cut short");
  }
  if (bytes.length > MOST_SQL_BYTES) throw damaged("its SQL is longer than 1 MiB");
  // The editor counts a line's end as one character, and the marks of errors must agree with it.
  return new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n");
}

/** @param {string} cause */
function damaged(cause) {
  return Refusal.of(`this link cannot be opened: ${cause}`, "ask for it again, or pick a scenario");
}
