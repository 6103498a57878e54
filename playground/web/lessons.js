// Makes the playground's lessons from docs/course.md. Each `simdb` command in it becomes a link that runs it.

import { parseArgs } from "node:util";
import { Marked } from "marked";
import { pack } from "./src/address.js";

/** @type {Record<string, ViewName>} */
const VIEW_OF = {
  explore: "explore",
  run: "run",
  play: "play",
  advise: "fix",
  diff: "compare",
  matrix: "matrix",
};

/**
 * A lesson is a section. Its challenge is a subsection with one command, and with a block marked
 * `sql NAME` unless that command names a built-in.
 * @param {string} markdown
 * @returns {Lesson[]}
 */
export function lessons(markdown) {
  return markdown
    .split(/^## /m)
    .slice(1)
    .map((section, at) => {
      const [, title, body] = /(.*)\n([^]*)/.exec(section) ?? [];
      const [text, challenge] = body.split(/^### Challenge\n/m);
      return {
        title,
        html: render(text, at + 1),
        opening: String(addressOf(firstCommand(text))),
        challenge: challenge ? challengeOf(challenge, at + 1) : null,
      };
    });
}

/**
 * @param {string} text
 * @param {number} lesson
 */
function challengeOf(text, lesson) {
  const address = addressOf(firstCommand(text));
  address.set("view", "play");
  const sql = /^```sql .*\n([^]*?)^```/m.exec(text)?.[1];
  if (sql) address.set("sql", pack(sql));
  return { html: render(text.split("```")[0], lesson), address: String(address) };
}

/** @param {string} text */
function firstCommand(text) {
  const command = /^\$ (simdb .*)/m.exec(text)?.[1];
  if (!command) throw new Error(`no command in: ${text}`);
  return command;
}

/**
 * It throws on an option that the page cannot honour. A page always explains.
 * @param {string} command
 */
function addressOf(command) {
  const { values, positionals } = parseArgs({
    args: command.split(" ").slice(1),
    options: {
      engine: { type: "string" },
      isolation: { type: "string" },
      explain: { type: "boolean" },
    },
    allowPositionals: true,
  });
  const [name, scenario, one, other] = positionals;
  if (!VIEW_OF[name]) throw new Error(`the playground cannot run \`${command}\``);
  const [engine, level] = one?.split(":") ?? [values.engine, values.isolation];
  const fields = Object.entries({ scenario, view: VIEW_OF[name], engine, level, other });
  return new URLSearchParams(/** @type {string[][]} */ (fields.filter(([, value]) => value)));
}

/**
 * @param {string} text
 * @param {number} lesson
 */
function render(text, lesson) {
  /** @param {string} command */
  const href = (command) => `#${addressOf(command)}&lesson=${lesson}`.replaceAll("&", "&amp;");
  const plain = new Marked();
  const live = new Marked({
    renderer: {
      code({ raw, text }) {
        const links = [...text.matchAll(/^\$ (simdb .*)/gm)].map(([, command], _, all) => {
          const what = all.length > 1 ? command.split(" ")[2] : "it";
          return `<a class="live" href="${href(command)}">▸ Run ${what} here</a>`;
        });
        return `${plain.parse(raw)}${links.join(" ")}`;
      },
      codespan: ({ raw, text }) =>
        text.startsWith("simdb ") && `<a href="${href(text)}">${plain.parseInline(raw)}</a>`,
      // The other pages of the docs are not on the site.
      link: ({ text }) => String(plain.parseInline(text)),
    },
  });
  return String(live.parse(text));
}
