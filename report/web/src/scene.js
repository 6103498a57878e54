// Draws the inside of the engine after one step: row versions, locks and waits.
/* global html, badge, hue, fill */
/* exported drawScene */

/**
 * @param {Scene | undefined} scene
 * @param {string[]} clients
 */
function drawScene(scene, clients) {
  fill("versions", scene?.tables.map((table) => drawVersions(table, clients)) ?? []);
  fill("locks", scene ? drawLocks(scene, clients) : []);
}

/**
 * @param {Scene} scene
 * @param {string[]} clients
 */
function drawLocks({ lines, locks, locks_left_out: more, waits }, clients) {
  if (!locks.length) return [html("p", "quiet", "Nobody holds a lock.")];
  return [
    ...waits.map(([waiter, holder]) =>
      html("p", "waiting", badge(clients, waiter), " waits for ", badge(clients, holder)),
    ),
    ...lines.map((line) => drawNumberLine(line, clients)),
    html("ul", "locks", ...locks.map((lock) => drawLock(lock, clients))),
    html("p", "quiet", more ? `and ${more} more` : ""),
  ];
}

/**
 * @param {TableVersions} table
 * @param {string[]} clients
 */
function drawVersions(table, clients) {
  const chains = table.rows.map((versions) =>
    html("ol", "chain", ...versions.map((version) => drawVersion(version, clients))),
  );
  if (table.left_out)
    chains.push(html("p", "quiet", `and ${table.left_out} rows that nobody wrote`));
  if (!chains.length) chains.push(html("p", "quiet", "No rows."));
  return html("div", "", html("h4", "", table.title), ...chains);
}

/**
 * @param {Version} version
 * @param {string[]} clients
 */
function drawVersion(version, clients) {
  const { values, writer, committed, seen_by: readers } = version;
  const state = committed ? "committed" : "uncommitted";
  return html(
    "li",
    `version ${state} ${writer === null ? "" : hue(writer)}`,
    html("code", "", values),
    html("small", "", writer === null ? "from the setup" : `by ${clients[writer]}, ${state}`),
    readers.length
      ? html("small", "", "seen by ", ...readers.map((reader) => badge(clients, reader)))
      : html("small", "", "seen by nobody"),
  );
}

/**
 * An index as a line of keys and gaps, with a bar under what each lock covers.
 * @param {NumberLine} line
 * @param {string[]} clients
 */
function drawNumberLine(line, clients) {
  const grid = html("div", "number-line");
  grid.style.setProperty("--slots", String(2 * line.keys.length + 1));
  grid.append(html("span", "gap", "−∞"));
  line.keys.forEach(([key, deleted], at) => {
    const last = at === line.keys.length - 1;
    grid.append(html(deleted ? "del" : "span", "key", key), html("span", "gap", last ? "+∞" : ""));
  });
  for (const { client, mode, granted, first, last } of line.bars) {
    const label = `${clients[client]} ${granted ? "" : "wants "}${mode}`;
    const bar = html("span", `bar ${hue(client)} ${granted ? "" : "wanted"}`, label);
    bar.style.gridColumn = `${first + 1} / ${last + 2}`;
    grid.append(bar);
  }
  return html("div", "", html("h4", "", line.name), html("div", "scroller", grid));
}

/**
 * @param {HeldLock} held
 * @param {string[]} clients
 */
function drawLock({ client, lock, granted, source }, clients) {
  const verb = granted ? " holds " : html("b", "wait", " waits for ");
  return html(
    "li",
    "",
    badge(clients, client),
    verb,
    lock,
    html("small", "", source ? ` from ${source}` : ""),
  );
}
