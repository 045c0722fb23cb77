// The common part of `node:fs/promises`.

import path from "path-browserify";
import { type Failure, type FileKind, native, type Place } from "../native.js";
import { bytesOf } from "../web/text.js";
import { asBuffer, Buffer } from "./buffer.js";
import { at, fileError, type Path, placeOf, textOf } from "./places.js";

interface FileOptions {
  readonly encoding?: BufferEncoding | null;
  readonly flag?: string;
  readonly signal?: AbortSignal;
}
type Options = FileOptions | BufferEncoding | null;

export const constants = { F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1 };

class Entry {
  readonly #kind: FileKind;

  constructor(kind: FileKind) {
    this.#kind = kind;
  }

  isFile(): boolean {
    return this.#kind === "file";
  }

  isDirectory(): boolean {
    return this.#kind === "directory";
  }

  isSymbolicLink(): boolean {
    return this.#kind === "symlink";
  }
}

const hasCode = (error: unknown, code: string): boolean => (error as { code?: string }).code === code;

function fileOptions(given: Options | undefined): FileOptions {
  const options = typeof given === "string" ? { encoding: given } : (given ?? {});
  options.signal?.throwIfAborted();
  return options;
}

export async function readFile(file: Path, options?: Options): Promise<Buffer | string> {
  const { encoding } = fileOptions(options);
  const bytes = asBuffer(at("open", file, native.readFile));
  return encoding ? bytes.toString(encoding) : bytes;
}

function write(file: Path, data: unknown, options: Options | undefined, usualFlag: string): void {
  const { encoding, flag = usualFlag } = fileOptions(options);
  if (!/^(w|a)x?\+?$/.test(flag)) throw new TypeError(`The flag "${flag}" is not supported. Use w, wx, a or ax.`);
  const bytes = typeof data === "string" ? Buffer.from(data, encoding ?? "utf8") : bytesOf(data);
  at("open", file, (place) => native.writeFile(place, bytes, flag.includes("a"), flag.includes("x")));
}

export async function writeFile(file: Path, data: unknown, options?: Options): Promise<void> {
  write(file, data, options, "w");
}

export async function appendFile(file: Path, data: unknown, options?: Options): Promise<void> {
  write(file, data, options, "a");
}

export async function copyFile(from: Path, to: Path, mode = 0): Promise<void> {
  write(to, at("copyfile", from, native.readFile), null, mode & constants.COPYFILE_EXCL ? "wx" : "w");
}

function statOf(syscall: "stat" | "lstat" | "access", file: Path) {
  const [kind, size, atimeMs, mtimeMs, ctimeMs] = at(syscall, file, (place) => native.stat(place, syscall !== "lstat"));
  const dates = { atime: new Date(atimeMs), mtime: new Date(mtimeMs), ctime: new Date(ctimeMs) };
  return Object.assign(new Entry(kind), { size, atimeMs, mtimeMs, ctimeMs }, dates);
}

export const stat = async (file: Path) => statOf("stat", file);
export const lstat = async (file: Path) => statOf("lstat", file);

export async function access(file: Path, mode = constants.F_OK): Promise<void> {
  const isFolder = statOf("access", file).isDirectory();
  // A guest can start no program.
  if (mode & constants.X_OK && !isFolder) throw fileError("access", "access", file);
  if (mode & constants.W_OK) at("access", file, checkWritable);
}

/** WASI can't be asked this, so it appends nothing. A folder is refused as one only after the grant has let it through. */
function checkWritable(place: Place): void {
  try {
    native.writeFile(place, new Uint8Array(), true, false);
  } catch (error) {
    if ((error as Failure).code !== "is-directory") throw error;
  }
}

export async function readdir(folder: Path, options?: { withFileTypes?: boolean; recursive?: boolean } | null) {
  const found = [];
  const folders = [""];
  for (const below of folders) {
    const parentPath = below ? path.join(textOf(folder), below) : textOf(folder);
    for (const [name, kind] of at("scandir", parentPath, native.readdir).sort(([a], [b]) => (a < b ? -1 : 1))) {
      const relative = path.join(below, name);
      found.push(options?.withFileTypes ? Object.assign(new Entry(kind), { name, parentPath }) : relative);
      if (options?.recursive && kind === "directory") folders.push(relative);
    }
  }
  return found;
}

/** With `recursive`, gives the first folder that it made. */
export async function mkdir(folder: Path, options?: { recursive?: boolean } | null): Promise<string | undefined> {
  if (!options?.recursive) return void at("mkdir", folder, native.mkdir);
  const absolute = path.resolve(textOf(folder));
  try {
    if (statOf("stat", folder).isDirectory()) return undefined;
  } catch (error) {
    if (!hasCode(error, "ENOENT")) throw error;
  }
  const first = await mkdir(path.dirname(absolute), options);
  try {
    at("mkdir", folder, native.mkdir);
  } catch (error) {
    // Another task, or another call, may have made it meanwhile.
    if (!hasCode(error, "EEXIST") || !statOf("stat", folder).isDirectory()) throw error;
  }
  return first ?? absolute;
}

export async function rename(from: Path, to: Path): Promise<void> {
  const target = placeOf("rename", to);
  at("rename", from, (place) => native.rename(place, target));
}

export const unlink = async (file: Path) => at("unlink", file, native.unlink);
export const rmdir = async (folder: Path) => at("rmdir", folder, native.rmdir);

export async function rm(file: Path, options?: { recursive?: boolean; force?: boolean }): Promise<void> {
  try {
    if (!statOf("lstat", file).isDirectory()) return await unlink(file);
  } catch (error) {
    if (options?.force && hasCode(error, "ENOENT")) return;
    throw error;
  }
  if (!options?.recursive) throw fileError("is-directory", "rm", file);
  for (const [name] of at("scandir", file, native.readdir)) await rm(path.join(textOf(file), name), options);
  await rmdir(file);
}
