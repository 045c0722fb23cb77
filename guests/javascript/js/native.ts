// What the engine's Rust gives. Every function is synchronous, and takes only well-formed strings.

export interface Failure {
  readonly code: string;
  readonly message: string;
}

/** A module's top level. */
export type Bundle = (toolbay: object) => Promise<void>;

/** The engine calls these. Each fails by throwing a `Failure`. */
interface EntryPoints {
  load(bundle: Bundle): void;
  describe(): string;
  run(inputJson: string, configurationJson: string, deadlineAtMs: number): string;
  rejected(promise: Promise<unknown>, reason: unknown, isHandled: boolean): void;
}

export type Place = [folder: string, path: string];
export type FileKind = "file" | "directory" | "symlink" | "other";
export type HeaderList = [name: string, value: string][];

export interface Native {
  setEntryPoints(entryPoints: EntryPoints): void;
  /** Runs one microtask, if there is one. */
  runJob(): boolean;
  /** Calls `work`, and stops it past any `catch` at the deadline (0 is none), or if it keeps overflowing the stack. */
  interruptibly(work: () => void, deadlineAtMs: number): { reason: "deadline" | "stack"; thrown?: Error } | undefined;
  /** The functions of `brain:tool/host` and `toolbay:tool/transaction`. */
  readonly host: object;

  now(): number;
  print(text: string, isError: boolean): void;
  /** Blocks until some of these requests can go on, and says which, or until the time has passed. */
  wait(requests: number[], ms: number): number[];
  crash(message: string): never;

  random(): number;
  randomBytes(length: number): Uint8Array;
  digest(algorithm: string, data: Uint8Array): Uint8Array | undefined;

  encodeUtf8(text: string): Uint8Array;
  decodeUtf8(bytes: Uint8Array): string;
  encodingName(label: string): string | undefined;
  decoder(
    name: string,
    isFatal: boolean,
    keepsBom: boolean,
  ): (bytes: Uint8Array, isLast: boolean) => string | undefined;

  folders(): string[];
  readFile(place: Place): Uint8Array;
  writeFile(place: Place, bytes: Uint8Array, appends: boolean, mustBeNew: boolean): void;
  stat(place: Place, follows: boolean): [FileKind, size: number, atimeMs: number, mtimeMs: number, ctimeMs: number];
  readdir(place: Place): [name: string, FileKind][];
  mkdir(place: Place): void;
  rmdir(place: Place): void;
  unlink(place: Place): void;
  rename(from: Place, to: Place): void;

  httpSend(
    id: number,
    method: string,
    target: [protocol: string, host: string, path: string],
    headers: HeaderList,
    body: Uint8Array | undefined,
  ): void;
  /** Nothing, until the headers have come. */
  httpResponse(id: number): [status: number, HeaderList] | undefined;
  /** What has come of the body, which may be empty. At its end, nothing. */
  httpRead(id: number): Uint8Array<ArrayBuffer> | undefined;
  httpClose(id: number): void;
}

export const native: Native = Reflect.get(globalThis, "__native");
Reflect.deleteProperty(globalThis, "__native");

/** Makes globals that, like the language's own, can be replaced and aren't enumerated. */
export function defineGlobals(globals: Record<string, unknown>): void {
  for (const [name, value] of Object.entries(globals)) {
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }
}
