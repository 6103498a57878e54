// Draws a graph on an ellipse. The edges of its cycle are thick, and the others dashed.

import { html, hue, svg } from "./dom.js";

const NODE_HEIGHT = 34;
/** A longer name loses its middle, since names of one scenario differ at either end. */
const LONGEST_LABEL = 18;
const LABEL_FONT = "600 14px sans-serif";

/** @typedef {{x: number, y: number}} Point */
/** @typedef {Point & {width: number}} Box */

/**
 * The dependencies between transactions, with a sentence for each.
 * @param {Graph} graph
 */
export function drawDependencies({ nodes, edges, remarks }) {
  const sentences = edges.map(({ from, to, kind, sentence, marked }) => {
    const arrow = `${nodes[from].label} –${kind}→ ${nodes[to].label}`;
    const mark = marked && html("small", "", " part of the anomaly");
    return html("li", marked ? "cycle" : "", html("b", "", arrow), mark, html("p", "", sentence));
  });
  sentences.push(...remarks.map((remark) => html("li", "cycle", remark)));
  if (!sentences.length) sentences.push(html("li", "", "No transaction depends on another."));
  const picture = drawGraph(nodes, edges, "The dependency graph. Its edges are listed beside it.");
  return html("div", "dependencies", picture, html("ul", "", ...sentences));
}

/**
 * @param {(GraphNode & {victim?: boolean})[]} nodes
 * @param {Omit<Edge, "sentence">[]} edges
 * @param {string} description
 */
export function drawGraph(nodes, edges, description) {
  const labels = nodes.map(({ label, victim }) => (victim ? "✗ " : "") + shortened(label));
  const widths = labels.map((label) => Math.max(48, textWidth(label) + 24));
  const widest = Math.max(...widths);
  const radiusY = nodes.length > 2 ? Math.max(62, nodes.length * 18) : 0;
  const radiusX =
    nodes.length > 1 ? Math.max(58, radiusY) + widest / (nodes.length > 2 ? 1.2 : 2) : 0;
  const seats = clockwise(nodes.length, edges);
  const boxes = nodes.map((_, at) => {
    const angle = Math.PI + (2 * Math.PI * seats.indexOf(at)) / nodes.length;
    return { x: radiusX * Math.cos(angle), y: radiusY * Math.sin(angle), width: widths[at] };
  });
  const [width, height] = [2 * radiusX + widest + 16, 2 * radiusY + 2 * NODE_HEIGHT + 12];
  const viewBox = `${-width / 2} ${-height / 2} ${width} ${height}`;
  return svg(
    "svg",
    { class: "graph", viewBox, width, role: "img", "aria-label": description },
    ...edges.map((edge) => drawEdge(edge, boxes[edge.from], boxes[edge.to])),
    ...nodes.map((node, at) => drawNode(node, labels[at], boxes[at])),
  );
}

/**
 * The nodes in the order of the arrows, so that those of a cycle bow outwards and stay clear of each other.
 * @param {number} count
 * @param {Omit<Edge, "sentence">[]} edges Those of the cycle come first.
 */
function clockwise(count, edges) {
  const seats = new Set([0]);
  for (const seat of seats) seats.add(edges.find(({ from }) => from === seat)?.to ?? seat);
  return [...new Set([...seats, ...Array(count).keys()])];
}

/** @param {string} label */
function shortened(label) {
  const [letters, half] = [[...label], LONGEST_LABEL / 2];
  if (letters.length <= LONGEST_LABEL) return label;
  return [...letters.slice(0, half - 1), "…", ...letters.slice(-half)].join("");
}

/** @param {string} text */
function textWidth(text) {
  const ruler = /** @type {CanvasRenderingContext2D} */ (html("canvas", "").getContext("2d"));
  ruler.font = LABEL_FONT;
  return ruler.measureText(text).width;
}

/**
 * @param {GraphNode & {victim?: boolean}} node
 * @param {string} shown
 * @param {Box} box
 */
function drawNode({ client, label, victim }, shown, { x, y, width }) {
  const corner = { x: x - width / 2, y: y - NODE_HEIGHT / 2 };
  return svg(
    "g",
    { class: `node ${victim ? "victim" : hue(client)}` },
    svg("title", {}, label),
    svg("rect", { ...corner, width, height: NODE_HEIGHT, rx: NODE_HEIGHT / 2 }),
    svg("text", { x, y, style: `font: ${LABEL_FONT}` }, shown),
  );
}

/**
 * An edge bows to its left, so that the two directions between a pair stay apart.
 * @param {Omit<Edge, "sentence">} edge
 * @param {Box} from
 * @param {Box} to
 */
function drawEdge({ kind, marked }, from, to) {
  const bow = Math.min(0.26, 44 / Math.hypot(to.x - from.x, to.y - from.y));
  const bend = {
    x: (from.x + to.x) / 2 + bow * (to.y - from.y),
    y: (from.y + to.y) / 2 - bow * (to.x - from.x),
  };
  const [start, end] = [leaving(from, bend, 1), leaving(to, bend, 9)];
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
 * Where a line from the middle of a box towards a point is clear of the box by this margin.
 * @param {Box} box
 * @param {Point} towards
 * @param {number} margin
 */
function leaving({ x, y, width }, towards, margin) {
  const [dx, dy] = [towards.x - x, towards.y - y];
  const share = Math.min(
    (width / 2 + margin) / Math.abs(dx),
    (NODE_HEIGHT / 2 + margin) / Math.abs(dy),
  );
  return { x: x + share * dx, y: y + share * dy };
}
