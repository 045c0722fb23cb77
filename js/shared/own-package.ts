// Where this copy of Toolbay is installed.

import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

export const BUNDLE_ADVICE = "In a bundle, mark toolbay as external.";

export interface OwnManifest {
  readonly name: string;
  readonly version: string;
  /** In a release, the platform packages. */
  readonly optionalDependencies?: Readonly<Record<string, string>>;
}

/** The path of a file in the package. This module is built into `dist/chunks/`. */
export function ownPath(file = ""): string {
  return fileURLToPath(new URL(`../../${file}`, import.meta.url));
}

/** Its package.json, which a copy inside an app's bundle doesn't have. */
export function ownManifest(): OwnManifest | undefined {
  const file = ownPath("package.json");
  const manifest = existsSync(file) ? (JSON.parse(readFileSync(file, "utf8").trimStart()) as OwnManifest) : undefined;
  return manifest?.name === "toolbay" ? manifest : undefined;
}

export function ownVersion(): string {
  return ownManifest()?.version ?? "unknown";
}
