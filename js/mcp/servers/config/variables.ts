// Fills in `${…}`, as Claude Code, Cursor and VS Code write it.

import { homedir } from "node:os";
import { basename, sep } from "node:path";
import { isObject } from "../../../define/fields.js";

const VARIABLE = /\$\{(?:(env|input|config|command):(?!-))?([^{}:]+)(?::-([^{}]*))?\}/g;

/** The value with every string in it filled in. Throws for a variable that has no value, and names it. */
export function withVariables(value: unknown, workspace: string): unknown {
  if (Array.isArray(value)) return value.map((item) => withVariables(item, workspace));
  if (isObject(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, withVariables(field, workspace)]));
  }
  if (typeof value !== "string") return value;
  const editors = new Map([
    ["workspaceFolder", () => workspace],
    ["workspaceFolderBasename", () => basename(workspace)],
    // It throws for a user who has no home folder.
    ["userHome", homedir],
    ["pathSeparator", () => sep],
    ["/", () => sep],
  ]);
  return value.replace(VARIABLE, (written, kind: string | undefined, name: string, fallback: string | undefined) => {
    if (kind !== undefined && kind !== "env") {
      throw new Error(`Only an editor can fill in ${written}. Write \${NAME}, and set that environment variable.`);
    }
    const set = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
    const found = (kind ? undefined : editors.get(name)?.()) ?? (set || (fallback ?? set));
    if (found === undefined) throw new Error(`The variable ${name} is not set.`);
    return found;
  });
}
