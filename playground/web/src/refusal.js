/** Why there is no answer. */
export class Refusal extends Error {
  /** @param {Problem[]} problems */
  constructor(problems) {
    super(problems[0].message);
    this.problems = problems;
  }

  /**
   * @param {string} message
   * @param {string} help
   */
  static of(message, help) {
    return new Refusal([{ message, helps: [help], place: null }]);
  }
}

/**
 * Even a fault of the page must end the wait for an answer.
 * @param {unknown} error
 */
export function problemsOf(error) {
  if (error instanceof Refusal) return error.problems;
  reportError(error);
  return Refusal.of(`the page has failed: ${error}`, "this is a fault in simdb").problems;
}
