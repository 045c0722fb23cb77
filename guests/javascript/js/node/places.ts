// From a path to the granted folder that holds it, and from WASI's errors to Node's.

import path from "path-browserify";
import { loading } from "../loading.js";
import { native, type Place } from "../native.js";

export type Path = string | URL | Uint8Array;

const ERRORS: Record<string, [code: string, words: string]> = {
  access: ["EACCES", "permission denied"],
  "cross-device": ["EXDEV", "cross-device link not permitted"],
  exist: ["EEXIST", "file already exists"],
  "file-too-large": ["EFBIG", "file too large"],
  "insufficient-space": ["ENOSPC", "no space left on device"],
  invalid: ["EINVAL", "invalid argument"],
  "is-directory": ["EISDIR", "illegal operation on a directory"],
  loop: ["ELOOP", "too many symbolic links encountered"],
  "name-too-long": ["ENAMETOOLONG", "name too long"],
  "no-entry": ["ENOENT", "no such file or directory"],
  "not-directory": ["ENOTDIR", "not a directory"],
  "not-empty": ["ENOTEMPTY", "directory not empty"],
  "not-permitted": ["EPERM", "operation not permitted"],
  "read-only": ["EROFS", "read-only file system"],
};

export function fileURLToPath(url: string | URL): string {
  const { protocol, pathname } = new URL(url);
  if (protocol !== "file:") throw new TypeError("The URL must be of scheme file");
  return decodeURIComponent(pathname);
}

export function textOf(given: Path): string {
  if (given instanceof URL) return fileURLToPath(given);
  if (given instanceof Uint8Array) return native.decodeUtf8(given);
  if (typeof given !== "string") throw new TypeError("A path must be a string, a Buffer or a URL.");
  return given.toWellFormed();
}

export function fileError(wasiCode: string, syscall: string, given: Path, advice = ""): Error {
  const [code, words] = ERRORS[wasiCode] ?? ["EIO", wasiCode];
  const path = textOf(given);
  return Object.assign(new Error(`${code}: ${words}, ${syscall} '${path}'${advice}`), { code, syscall, path });
}

/** This only finds the folder. The host keeps a path beneath it. */
export function placeOf(syscall: string, given: Path): Place {
  const text = textOf(given);
  if (text === "") throw fileError("no-entry", syscall, given);
  const [, top, ...rest] = path.resolve(text).split("/");
  if (native.folders().includes(`/${top}`)) return [`/${top}`, rest.join("/") || "."];
  const advice = loading.isUnderWay
    ? ". Nothing is granted while a module loads."
    : ". It is outside the folders that the app granted with wasmEnv({ filesystem }).";
  throw fileError("access", syscall, given, advice);
}

/** Does one thing to a file, and fails as Node would. */
export function at<T>(syscall: string, given: Path, work: (place: Place) => T): T {
  const place = placeOf(syscall, given);
  try {
    return work(place);
  } catch (error) {
    const { code } = error as { code?: string };
    throw code === undefined ? error : fileError(code, syscall, given);
  }
}
