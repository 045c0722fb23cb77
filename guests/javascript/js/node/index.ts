// The modules that a bundle may import. `js/environments/javascript/node-modules.ts` lists their exports for the bundler.

import path from "path-browserify";
import { getRandomValues, randomUUID, subtle, webcrypto } from "../web/crypto.js";
import { Buffer } from "./buffer.js";
import * as fs from "./fs.js";
import { fileURLToPath } from "./places.js";
import { process } from "./process.js";

function sleep<T>(ms?: number, value?: T, options?: { signal?: AbortSignal }): Promise<T | undefined> {
  const signal = options?.signal;
  return new Promise((resolve, reject) => {
    const cause = () => ({ name: "AbortError", code: "ABORT_ERR", cause: signal?.reason });
    const abort = () => reject(Object.assign(new Error("The operation was aborted"), cause()));
    if (signal?.aborted) return abort();
    signal?.addEventListener("abort", abort);
    setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve(value);
    }, ms);
  });
}

export const modules = {
  buffer: { Buffer, Blob, File, atob, btoa },
  crypto: { getRandomValues, randomUUID, subtle, webcrypto },
  "fs/promises": { ...fs },
  path,
  "path/posix": path,
  process,
  "timers/promises": { setTimeout: sleep },
  url: { URL, URLSearchParams, fileURLToPath },
};
