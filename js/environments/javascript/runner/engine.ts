// What the engine in `guests/javascript` gives a bundle.

/** The functions of `wit/`, with JSON as text. A refusal is thrown, as an error with a `code`. */
interface Host {
  emit(kind: string, payload: string): number;
  emitResult(report: string): number;
  returned(report?: string): number;
  finish(report?: string): number;
  model(request: string): string;
  get(key: string): Uint8Array | undefined;
  put(key: string, bytes: Uint8Array): void;
  delete(key: string): void;
  registerUndo(kind: string, payload: string): number;
  amend(undo: number, payload: string): void;
  stageEffect(channel: string, payload: string, key?: string): void;
}

interface Engine {
  readonly host: Host;
  /** Words whatever is thrown and not caught, which ends the call. */
  explain(thrown: unknown): { code: string; message: string };
  /** Ends the call as if this had not been caught. */
  fail(thrown: unknown): void;
  register(exports: {
    describe(): string;
    /** Is awaited once, before the snapshot is taken. */
    warmUp(): unknown;
    run(inputJson: string, configurationJson: string, deadlineAtMs: number): Promise<string>;
  }): void;
}

declare const __toolbay: Engine;

export const engine: Engine = __toolbay;
