// What the core and a script's guest say to each other. The same steps always give the same answers, which is what lets the
// core replay a script from its journal.

export interface Limits {
  readonly calls: number;
  readonly logBytes: number;
  readonly argumentBytes: number;
}

export interface Start {
  readonly code: string;
  /** In hex. */
  readonly seed: string;
  readonly limits: Limits;
}

export interface CallError {
  readonly status: string;
  readonly code: string;
  readonly message: string;
}

export interface Settlement {
  /** Calls are numbered from 0, in the order in which they were made. */
  readonly call: number;
  readonly value?: unknown;
  readonly error?: CallError;
}

/** `now` is Unix time in ms. A step with nothing else says that `wakeAt` has come. */
export type Step = { readonly now: number } & (Start | Settlement | object);

export interface Call {
  readonly name: string;
  /** JSON. */
  readonly input: string;
  readonly line: number | undefined;
}

export interface Failure {
  readonly code: string;
  readonly message: string;
  readonly line?: number | undefined;
}

/** The value is JSON. */
export type End = { readonly value: string | undefined } | { readonly error: Failure };

export interface Answer {
  readonly calls?: Call[] | undefined;
  readonly logs: string[];
  readonly wakeAt?: number | undefined;
  readonly end?: End | undefined;
  /** Whether it was stopped by the deadline. No journal has such a step. */
  readonly isOutOfTime?: boolean;
  /** The line that it was stopped at, or that set the timer which is all that it waits for. */
  readonly line?: number | undefined;
}

const { stringify } = JSON;

/** Most answers are one call and nothing else, which `stringify` takes several times as long to write. */
export function write(answer: Answer): string {
  const { calls, logs, wakeAt } = answer;
  if (calls?.length !== 1 || logs.length > 0 || wakeAt !== undefined) return stringify(answer);
  const { name, input, line = null } = calls[0] as Call;
  return `{"calls":[{"name":${stringify(name)},"input":${stringify(input)},"line":${line}}]}`;
}
