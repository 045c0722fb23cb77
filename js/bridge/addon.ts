// Finds and loads the native addon, and says why when it can't.

import { closeSync, existsSync, fstatSync, openSync, readSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { messageOf, ToolbayError } from "../define/errors.js";

const require = createRequire(import.meta.url);

/** The names that this platform's binary may have. Asking Linux for its C library takes longer than trying both. */
function platformNames(): string[] {
  const base = `${process.platform}-${process.arch}`;
  if (process.platform === "linux") return [`${base}-gnu`, `${base}-musl`];
  return [process.platform === "win32" ? `${base}-msvc` : base];
}

function* candidates(): Generator<string> {
  for (const name of platformNames()) {
    const builtHere = fileURLToPath(new URL(`../../toolbay.${name}.node`, import.meta.url));
    if (existsSync(builtHere)) yield builtHere;
    try {
      yield require.resolve(`toolbay-${name}`);
    } catch {
      // That platform package isn't installed.
    }
  }
}

/** Loading a cut-off ELF file kills the process with SIGBUS, so its last table must be seen to be there. */
function refuseIfCutOff(path: string): void {
  const file = openSync(path, "r");
  try {
    const header = Buffer.alloc(64);
    readSync(file, header);
    if (header.toString("latin1", 0, 5) !== "\x7fELF\x02") return;
    const end = Number(header.readBigUInt64LE(0x28)) + header.readUInt16LE(0x3a) * header.readUInt16LE(0x3c);
    const { size } = fstatSync(file);
    if (size < end) throw new Error(`the file is cut off, at ${size} of ${end} bytes`);
  } finally {
    closeSync(file);
  }
}

export function loadAddon(): unknown {
  const failures: { path: string; cause: unknown }[] = [];
  for (const path of candidates()) {
    try {
      refuseIfCutOff(path);
      return require(path);
    } catch (cause) {
      failures.push({ path, cause });
    }
  }
  const [name] = platformNames();
  const [first] = failures;
  if (first) {
    const causes = failures.map(({ path, cause }) => `${path}: ${messageOf(cause)}`).join("\n");
    const message = `Toolbay's native binary for ${name} could not be loaded.\n${causes}`;
    throw new ToolbayError("addon_unavailable", message, { cause: first.cause });
  }
  throw new ToolbayError(
    "addon_unavailable",
    `Toolbay's native binary for ${name} is missing: found neither toolbay.${name}.node in the package nor the package ` +
      `toolbay-${name}. Install toolbay on this platform, or build it from source. In a bundle, mark toolbay as external.`,
  );
}
