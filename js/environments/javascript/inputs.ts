// The bundler's one way to the file system. It keeps each answer, so that asking again shows whether a build is stale:
// whether a file was edited, or an import would now lead elsewhere.

import { readFileSync, realpathSync, statSync } from "node:fs";
import { unlessThrown } from "../../shared/errors.js";
import { sha256 } from "../../shared/hash.js";

/** Far more than the engine could load. */
export const MAX_SOURCE_BYTES = 32 * 1024 * 1024;

/** A pipe or a device is neither a file nor a folder, and so is never opened. */
function kindOf(path: string): "file" | "folder" | "too large" | undefined {
  const found = unlessThrown(() => statSync(path, { throwIfNoEntry: false }));
  if (found?.isFile()) return found.size > MAX_SOURCE_BYTES ? "too large" : "file";
  return found?.isDirectory() ? "folder" : undefined;
}

const realPathOf = (path: string): string | undefined => unlessThrown(() => realpathSync.native(path));
const bytesOf = (path: string): Uint8Array | undefined =>
  kindOf(path) === "file" ? unlessThrown(() => readFileSync(path)) : undefined;

const QUESTIONS = {
  kind: kindOf,
  real: realPathOf,
  digest(path: string): string | undefined {
    const bytes = bytesOf(path);
    return bytes && sha256(bytes);
  },
};

export type Answer = readonly [question: keyof typeof QUESTIONS, path: string, answer: string | null];

export function areUnchanged(answers: readonly Answer[]): boolean {
  return answers.every(([question, path, answer]) => (QUESTIONS[question](path) ?? null) === answer);
}

/** It asks each question once, so that a build is of one state of the files, even if they change meanwhile. */
export class Inputs {
  readonly #kinds = new Map<string, ReturnType<typeof kindOf>>();
  readonly #realPaths = new Map<string, string | undefined>();
  readonly #files = new Map<string, Uint8Array | undefined>();

  kind(path: string): ReturnType<typeof kindOf> {
    return once(this.#kinds, path, kindOf);
  }

  realPath(path: string): string | undefined {
    return once(this.#realPaths, path, realPathOf);
  }

  read(path: string): Uint8Array | undefined {
    return once(this.#files, path, bytesOf);
  }

  answers(): Answer[] {
    // That a file was read says what kind it is.
    const kinds = [...this.#kinds].filter(([path]) => !this.#files.get(path));
    return [
      ...kinds.map(([path, kind]): Answer => ["kind", path, kind ?? null]),
      ...[...this.#realPaths].map(([path, real]): Answer => ["real", path, real ?? null]),
      ...[...this.#files].map(([path, bytes]): Answer => ["digest", path, bytes ? sha256(bytes) : null]),
    ];
  }
}

function once<T>(known: Map<string, T>, path: string, ask: (path: string) => T): T {
  if (!known.has(path)) known.set(path, ask(path));
  return known.get(path) as T;
}
