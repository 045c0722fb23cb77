// Guesses what `npm pack` would leave out. Asking npm would run the library's scripts, which may be running us.

import { existsSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import type { Library } from "./plan.js";

/** A warning for each of the paths that wouldn't be published. */
export function unpublished({ folder, manifest }: Library, paths: readonly string[]): string[] {
  const { files, main } = manifest;
  const optional = paths.filter((path) => typeof main !== "string" || path !== posix.normalize(main));
  if (Array.isArray(files)) {
    const patterns = files.filter((pattern) => typeof pattern === "string");
    return optional
      .filter((path) => !matches(patterns, path))
      .map((path) => `package.json: files leaves out ${path}, which consumers need. Add it.`);
  }
  const ignoreFile = [".npmignore", ".gitignore"].find((name) => existsSync(join(folder, name)));
  if (ignoreFile === undefined) return [];
  const ignored = readFileSync(join(folder, ignoreFile), "utf8")
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => line !== "" && !line.startsWith("#"))
    // Without a slash but at its end, a pattern of an ignore file applies in every folder.
    .map((line) => (/\/./.test(line) ? line : line.replace(/^!?/, "$&**/")));
  return optional
    .filter((path) => matches(ignored, path))
    .map((path) => `${ignoreFile} leaves out ${path}, which consumers need. List it in package.json's files.`);
}

/** The last pattern that matches the path, or a folder of it, decides. */
function matches(patterns: readonly string[], path: string): boolean {
  const decider = patterns.findLast((pattern) => globOf(pattern.replace(/^!/, "")).test(`${path}/`));
  return decider !== undefined && !decider.startsWith("!");
}

const WILDCARDS: Readonly<Record<string, string>> = { "**/": "(?:[^/]+/)*", "*": "[^/]*", "?": "[^/]" };

function globOf(pattern: string): RegExp {
  const quoted = (text: string): string => text.replace(/[^\w/]/g, "\\$&");
  const source = posix
    .normalize(`./${pattern}/`)
    .replace(/^\.\/$/, "")
    .replace(/(\*\*\/)+|\*+|\{[^{}]*\}|[^\w/]/g, (token, deep: string | undefined) =>
      token.length > 1 && token.startsWith("{")
        ? `(?:${token.slice(1, -1).split(",").map(quoted).join("|")})`
        : (WILDCARDS[deep ?? token.charAt(0)] ?? quoted(token)),
    );
  return new RegExp(`^${source}`);
}
