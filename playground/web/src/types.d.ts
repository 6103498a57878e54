// The JSON that crosses to and from WebAssembly. It mirrors the structs in `playground/src`, and those
// in `report/src/document` that only the playground draws.

declare module "simdb-wasm" {
  export default function load(options: {
    module_or_path: WebAssembly.Module;
  }): Promise<{ memory: WebAssembly.Memory }>;
  export function answer(request: string): string;
}

/** The build makes this from docs/course.md. */
declare module "simdb-course" {
  const lessons: Lesson[];
  export default lessons;
}

interface Lesson {
  title: string;
  html: string;
  /** The address of its first command. */
  opening: string;
  challenge: Challenge | null;
}

interface Challenge {
  html: string;
  /** The address of its game. */
  address: string;
}

interface Answers {
  catalogue: Catalogue;
  header: { lines: string; targets: Target[] };
  explore: { document: SimdbDocument; attempt: Line | null; solved: boolean };
  run: SimdbDocument;
  play: { position: GamePosition; moves: number };
  advise: Fixes;
  diff: SimdbDocument;
  matrix: SimdbDocument;
}

interface Source {
  name: string;
  /** With none, it is the built-in of this name. */
  text: string | null;
}

type Ask = <Task extends keyof Answers>(task: Task, question: Question) => Promise<Answers[Task]>;

interface Question extends Partial<Target> {
  scenario?: Source;
  target?: string;
  other?: string;
  moves?: string[];
  hint?: boolean;
  challenge?: { scenario: Source; target: string };
}

interface Problem {
  message: string;
  helps: string[];
  place: { line: number; from: number; to: number } | null;
}

interface Catalogue {
  scenarios: BuiltIn[];
  engines: Engine[];
  levels: string[];
}

interface BuiltIn {
  name: string;
  summary: string;
  texts: [server: string, text: string][];
  level: string | null;
}

interface Engine {
  name: string;
  server: string;
  release: string;
  title: string;
  level: string;
}

interface GamePosition {
  headline: Line;
  exhibit: Exhibit;
  scene: Scene;
  ready: ListedStep[];
  remarks: Line[];
  hinted: number | null;
  broken: boolean;
}

interface Fixes {
  conclusion: Line;
  subject: string;
  as_it_stands: string;
  unlinked: string | null;
  fixes: Fix[];
}

interface Fix {
  description: string;
  price: string;
  changes: Line[];
  scenario: string;
  level: string;
}

/** An engine's release, and a level. */
interface Target {
  engine: string;
  level: string;
}

type ViewName = "explore" | "run" | "play" | "fix" | "compare" | "matrix";

/** All that the address holds. */
interface State {
  scenario: Source;
  target: Target;
  view: ViewName;
  /** What `target` is compared with. */
  other: Target;
  /** The client of each move of the game. */
  moves: string[];
  /** The reader's place in each document that the view shows. */
  places: string[];
  /** The lesson that is open in place of the editor, counted from 1. */
  lesson: number | null;
  /** The lesson whose challenge is being tried. */
  challenge: number | null;
}

/** A jump is a change that the browser's Back should undo. */
type Update = (changes: Partial<State>, isJump?: boolean) => void;
