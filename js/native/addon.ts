// Finds and loads the native addon, and says why when it can't.

import { closeSync, existsSync, fstatSync, openSync, readSync } from "node:fs";
import { createRequire } from "node:module";
import { messageOf, ToolbayError } from "../define/errors.js";
import { BUNDLE_ADVICE, type OwnManifest, ownManifest, ownPath } from "../shared/own-package.js";

const require = createRequire(import.meta.url);
const PLATFORM = `${process.platform}-${process.arch}`;

/** Each is spelt out for file tracers, such as the one that makes Next.js's standalone output. */
const PLATFORM_PACKAGES: Readonly<Record<string, () => string>> = {
  "darwin-arm64": () => require.resolve("toolbay-darwin-arm64"),
  "darwin-x64": () => require.resolve("toolbay-darwin-x64"),
  "linux-arm64-gnu": () => require.resolve("toolbay-linux-arm64-gnu"),
  "linux-arm64-musl": () => require.resolve("toolbay-linux-arm64-musl"),
  "linux-x64-gnu": () => require.resolve("toolbay-linux-x64-gnu"),
  "linux-x64-musl": () => require.resolve("toolbay-linux-x64-musl"),
  "win32-x64-msvc": () => require.resolve("toolbay-win32-x64-msvc"),
};

/** The names that this platform's binary may have. Asking Linux for its C library takes longer than trying both. */
function platformNames(): string[] {
  if (process.platform === "linux") return [`${PLATFORM}-gnu`, `${PLATFORM}-musl`];
  return [process.platform === "win32" ? `${PLATFORM}-msvc` : PLATFORM];
}

/** A binary that was built in this package comes before one from a platform package. */
function* candidates(): Generator<{ path: string; platformPackage?: string }> {
  for (const name of platformNames()) {
    const path = ownPath(`toolbay.${name}.node`);
    if (existsSync(path)) yield { path };
  }
  for (const name of platformNames()) {
    try {
      const path = PLATFORM_PACKAGES[name]?.();
      if (path) yield { path, platformPackage: `toolbay-${name}` };
    } catch {
      // That platform package isn't installed.
    }
  }
}

/** What crosses between the JavaScript and the addon may change in any version. */
function refuseOtherVersion(platformPackage: string): void {
  const own = ownManifest();
  if (!own) throw new Error(`Toolbay's own package.json is missing. ${BUNDLE_ADVICE}`);
  const { version } = require(`${platformPackage}/package.json`) as OwnManifest;
  if (version === own.version) return;
  throw new Error(
    `${platformPackage} is version ${version}, but toolbay is ${own.version}. Install toolbay again, so that they match.`,
  );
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

function whyMissing(): string {
  const packages = platformNames().map((name) => `toolbay-${name}`);
  const released = Object.keys(ownManifest()?.optionalDependencies ?? {}).filter((name) => name.startsWith("toolbay-"));
  if (released.length > 0 && !packages.some((name) => released.includes(name))) {
    const platforms = released.map((name) => name.slice("toolbay-".length)).join(", ");
    return `Toolbay has no native binary for ${PLATFORM}, only for ${platforms}. Build it from source, with Rust.`;
  }
  const advice =
    released.length > 0
      ? "Install toolbay on this platform, without leaving out optional dependencies."
      : `Install toolbay on this platform, or build it from source. ${BUNDLE_ADVICE}`;
  return (
    `Toolbay's native binary for ${PLATFORM} is missing: the package has none of its own, and ` +
    `${packages.join(" or ")} is not installed. ${advice}`
  );
}

export function loadAddon(): unknown {
  const failures: { path: string; cause: unknown }[] = [];
  for (const { path, platformPackage } of candidates()) {
    try {
      if (platformPackage) refuseOtherVersion(platformPackage);
      refuseIfCutOff(path);
      return require(path);
    } catch (cause) {
      failures.push({ path, cause });
    }
  }
  const [first] = failures;
  if (!first) throw new ToolbayError("addon_unavailable", whyMissing());
  const causes = failures.map(({ path, cause }) => `${path}: ${messageOf(cause)}`).join("\n");
  const message = `Toolbay's native binary for ${PLATFORM} could not be loaded.\n${causes}`;
  throw new ToolbayError("addon_unavailable", message, { cause: first.cause });
}
