// Draws the dependency graph on a circle. The edges of the cycle are thick, and the others dashed.
/* global html, svg, hue, fill */
/* exported drawGraph */

const NODE_RADIUS = 26;

/** @typedef {{x: number, y: number}} Point */

/** @param {Graph} graph */
function drawGraph({ nodes, edges, remarks }) {
  if (!nodes.length) {
    fill("graph", []);
    return;
  }
  const radius = nodes.length > 1 ? Math.max(95, nodes.length * 20) : 0;
  const places = nodes.map((_, at) => {
    const angle = Math.PI + (2 * Math.PI * at) / nodes.length;
    return { x: radius * Math.cos(angle), y: radius * Math.sin(angle) };
  });
  const halfWidth = Math.max(radius, 95) + 2 * NODE_RADIUS;
  const halfHeight = nodes.length > 2 ? radius + NODE_RADIUS + 12 : 56;
  const picture = svg(
    "svg",
    {
      viewBox: `${-halfWidth} ${-halfHeight} ${2 * halfWidth} ${2 * halfHeight}`,
      role: "img",
      "aria-label": "The dependency graph. Its edges are listed beside it.",
    },
    ...edges.map((edge) => drawEdge(edge, places[edge.from], places[edge.to])),
    ...nodes.map((node, at) => drawNode(node, places[at])),
  );
  const sentences = edges.map(({ from, to, kind, sentence, marked }) => {
    const arrow = `${nodes[from].label} –${kind}→ ${nodes[to].label}`;
    const mark = html("small", "", marked ? " part of the anomaly" : "");
    return html("li", marked ? "cycle" : "", html("b", "", arrow), mark, html("p", "", sentence));
  });
  sentences.push(...remarks.map((remark) => html("li", "cycle", remark)));
  if (!sentences.length) sentences.push(html("li", "", "No transaction depends on another."));
  fill("graph", [picture, html("ul", "", ...sentences)]);
}

/**
 * @param {GraphNode} node
 * @param {Point} place
 */
function drawNode({ client, label }, { x, y }) {
  const size = Math.max(7, Math.min(16, 78 / label.length));
  return svg(
    "g",
    { class: `node ${hue(client)}` },
    svg("circle", { cx: x, cy: y, r: NODE_RADIUS }),
    svg("text", { x, y, "font-size": size }, label),
  );
}

/**
 * An edge bows to its left, so that the two directions between a pair stay apart.
 * @param {Edge} edge
 * @param {Point} from
 * @param {Point} to
 */
function drawEdge({ kind, marked }, from, to) {
  const bow = 0.26;
  const bend = {
    x: (from.x + to.x) / 2 + bow * (to.y - from.y),
    y: (from.y + to.y) / 2 - bow * (to.x - from.x),
  };
  const start = towards(from, bend, NODE_RADIUS + 2);
  const end = towards(to, bend, NODE_RADIUS + 12);
  const angle = (Math.atan2(to.y - bend.y, to.x - bend.x) * 180) / Math.PI;
  const middle = { x: (start.x + 2 * bend.x + end.x) / 4, y: (start.y + 2 * bend.y + end.y) / 4 };
  return svg(
    "g",
    { class: marked ? "edge cycle" : "edge" },
    svg("path", { d: `M${start.x} ${start.y}Q${bend.x} ${bend.y} ${end.x} ${end.y}` }),
    svg("polygon", {
      points: "-1,-6 10,0 -1,6",
      transform: `translate(${end.x} ${end.y}) rotate(${angle})`,
    }),
    svg("text", middle, kind),
  );
}

/**
 * @param {Point} from
 * @param {Point} to
 * @param {number} distance
 */
function towards(from, to, distance) {
  const share = distance / Math.hypot(to.x - from.x, to.y - from.y);
  return { x: from.x + share * (to.x - from.x), y: from.y + share * (to.y - from.y) };
}
