// The JSON that the page is given. It mirrors the structs in `report/src`.

type Tone = "plain" | "strong" | "quiet" | "data" | "good" | "wait" | "bad";

interface Line {
  tone: Tone;
  text: string;
}

interface SimdbDocument {
  verdict: Line;
  subject: string;
  lesson: string[];
  preface: string[];
  exhibits: Exhibit[];
  matrix: Grid | null;
  terms: Term[];
  clients: string[];
  steps: ListedStep[];
  tables: Table[];
  assumptions: string[];
}

interface Term {
  word: string;
  meaning: string;
}

interface ListedStep {
  number: number;
  client: number;
  sql: string;
}

interface Table {
  title: string;
  header: string[];
  rows: Line[][];
}

interface Grid {
  targets: [server: string, level: string][];
  rows: GridRow[];
}

interface GridRow {
  scenario: string;
  topic: string;
  summary: string | null;
  cells: [word: Line, exhibit: number | null][];
}

interface Exhibit {
  title: string;
  preface: string[];
  story: Story;
  graph: Graph;
  replay: string | null;
  moral: string | null;
  lesson: string[];
  terms: Term[];
}

interface Story {
  clients: string[];
  beats: Beat[];
  ending: Line[];
  terms: Term[];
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
  deadlock?: Deadlock;
}

interface Deadlock {
  cycle: number[];
  victim: number;
}

interface Scene {
  tables: TableVersions[];
  lines: NumberLine[];
  locks: HeldLock[];
  locks_left_out: string | null;
  waits: [number, number][];
}

interface TableVersions {
  title: string;
  rows: Version[][];
  left_out: string | null;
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
