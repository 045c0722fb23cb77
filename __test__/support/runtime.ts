import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { createRuntime } from "toolbay";
import { onTestFinished, vi } from "vitest";

export const root = fileURLToPath(new URL("../..", import.meta.url));
export const BIN = join(root, "dist/cli/bin.js");

/** A runtime that is closed when the test ends. */
export const open: typeof createRuntime = (options) => {
  const runtime = createRuntime(options);
  onTestFinished(() => runtime.close({ graceMs: 0 }));
  return runtime;
};

/** A folder that is removed when the test ends. Its name has a space and an accent. */
export function scratchFolder(parent = tmpdir()) {
  const folder = mkdtempSync(join(parent, "toolbay é-"));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function writeFiles(folder: string, files: Record<string, string | Uint8Array | object>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    const isRaw = typeof content === "string" || content instanceof Uint8Array;
    writeFileSync(join(folder, path), isRaw ? content : JSON.stringify(content, undefined, 2));
  }
  return folder;
}

/** A promise, and the means to settle it. */
export function latch<T = void>() {
  let release!: (value: T) => void;
  const promise = new Promise<T>((resolve) => {
    release = resolve;
  });
  return Object.assign(promise, { release });
}

export const never = () => new Promise<never>(() => {});

export const eventually = <T>(check: () => T) => vi.waitFor(check, { timeout: 30_000, interval: 10 });

export async function collect<T>(items: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

/** The warnings that Toolbay gives during the test. */
export function warnings() {
  const seen: (Error & { code?: string })[] = [];
  const listener = (warning: Error) => seen.push(warning);
  process.on("warning", listener);
  onTestFinished(() => void process.off("warning", listener));
  return async (code: string) => {
    await new Promise(setImmediate);
    return seen.filter((warning) => warning.code === code).map((warning) => warning.message);
  };
}

/** Runs a program to its end, however it exits. */
export function exec(program: string, args: string[], { input = "", ...options }: Record<string, unknown> = {}) {
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(
      program,
      args,
      { cwd: root, timeout: 50_000, maxBuffer: 2 ** 26, ...options },
      (error, stdout, stderr) =>
        resolve({ code: error ? (error.code ?? error.signal) : 0, stdout: String(stdout), stderr: String(stderr) }),
    );
    child.stdin?.on("error", () => {}).end(input as string);
  });
}

/** Runs an ES module that can import "toolbay". */
export const script = (source: string, ...flags: string[]) =>
  exec(process.execPath, [...flags, "--input-type=module", "--eval", source]);

/** Runs the command line. */
export const toolbay = (args: string[], options = {}) => exec(process.execPath, [BIN, ...args], options);
