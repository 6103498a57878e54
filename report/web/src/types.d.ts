// The JSON that the page is given. It mirrors the structs in `report/src`.

type Tone = "plain" | "strong" | "quiet" | "data" | "good" | "wait" | "bad";

interface Line {
  tone: Tone;
  text: string;
}

interface Exhibit {
  title: string;
  preface: string[];
  story: Story;
  graph: Graph;
  replay: string | null;
}

interface Story {
  clients: string[];
  beats: Beat[];
  ending: Line[];
}

interface Beat {
  client: number;
  step: number | null;
  sql: string;
  resumed: boolean;
  results: Line[];
  notes: string[];
  /** Absent where nothing changed, and in a run that was recorded on a server. */
  scene?: Scene;
}

interface Scene {
  tables: TableVersions[];
  lines: NumberLine[];
  locks: HeldLock[];
  locks_left_out: number;
  waits: [number, number][];
}

interface TableVersions {
  title: string;
  rows: Version[][];
  left_out: number;
}

interface Version {
  values: string;
  writer: number | null;
  committed: boolean;
  seen_by: number[];
}

interface NumberLine {
  name: string;
  keys: [string, boolean][];
  bars: Bar[];
}

/** Slot 2i + 1 is key i, and the even slots are the gaps round the keys. */
interface Bar {
  client: number;
  mode: string;
  granted: boolean;
  first: number;
  last: number;
}

interface HeldLock {
  client: number;
  lock: string;
  granted: boolean;
  source: string | null;
}

interface Graph {
  nodes: GraphNode[];
  edges: Edge[];
  remarks: string[];
}

interface GraphNode {
  client: number;
  label: string;
}

interface Edge {
  from: number;
  to: number;
  kind: string;
  sentence: string;
  marked: boolean;
}
