/** For an argument that fits its schema, and still can't go into a request. */
export class Refusal extends Error {
  readonly key: string;

  constructor(key: string, problem: string) {
    super(problem);
    this.key = key;
  }
}
