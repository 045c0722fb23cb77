// Reads a project's tsconfig.json, and what that extends as far as it is the project's own.

import { dirname, join, resolve } from "node:path";
import stripJsonComments from "strip-json-comments";
import { isObject } from "../../../define/fields.js";
import { decodeUtf8 } from "../../../shared/bytes.js";
import { ancestors, isWithin } from "../../../shared/paths.js";
import { parseObject } from "../../../values/json.js";
import type { Inputs } from "../inputs.js";
import { owns, type Package } from "./packages.js";

/** The options that change what code means. */
const SEMANTICS = [
  "experimentalDecorators",
  "jsx",
  "jsxFactory",
  "jsxFragmentFactory",
  "jsxImportSource",
  "target",
  "useDefineForClassFields",
  "verbatimModuleSyntax",
];

export class TsConfig {
  readonly compilerOptions: Record<string, unknown> = {};
  readonly #project: Package;
  readonly #inputs: Inputs;
  readonly #seen = new Set<string>();
  #baseUrl: string | undefined;
  #paths: { readonly folder: string; readonly patterns: Record<string, unknown> } | undefined;

  /** Takes the one that is nearest to a file. What an installed package has was for building it. */
  constructor(project: Package, file: string, inputs: Inputs) {
    this.#project = project;
    this.#inputs = inputs;
    if (project.isInstalled) return;
    for (const folder of ancestors(dirname(file))) {
      if (!isWithin(project.folder, folder) || this.#read(join(folder, "tsconfig.json"))) return;
    }
  }

  /** The paths to try for an import, before it is looked for as a package. */
  pathsFor(specifier: string): string[] {
    if (/^\.\.?(?:\/|$)|^\//.test(specifier)) return [];
    const { folder = "", patterns = {} } = this.#paths ?? {};
    const fromBaseUrl = this.#baseUrl === undefined ? [] : [resolve(this.#baseUrl, specifier)];
    // An exact pattern comes first, and then the one with the longest beginning.
    for (const pattern of Object.keys(patterns).sort((a, b) => `${b}*`.indexOf("*") - `${a}*`.indexOf("*"))) {
      const [start = "", end] = pattern.split("*");
      const fits = end === undefined ? specifier === start : specifier.startsWith(start) && specifier.endsWith(end);
      if (!fits) continue;
      const matched = specifier.slice(start.length, specifier.length - (end?.length ?? 0));
      const targets = [patterns[pattern]].flat().map((target) => String(target).split("*").join(matched));
      const code = targets.filter((target) => !/\.d\.[cm]?ts$/.test(target));
      return [...code.map((target) => resolve(this.#baseUrl ?? folder, target)), ...fromBaseUrl];
    }
    return fromBaseUrl;
  }

  #read(named: string): boolean {
    const path = this.#inputs.realPath(named);
    const bytes = path && owns(this.#project, path) && !this.#seen.has(path) && this.#inputs.read(path);
    if (!bytes) return false;
    this.#seen.add(path);
    const text = stripJsonComments(decodeUtf8(bytes) ?? "?", { trailingCommas: true }).trim();
    const config = parseObject(text || "{}") as Record<string, unknown> | undefined;
    if (!config) throw new Error(`${path} can't be read as JSON.`);

    const folder = dirname(path);
    for (const base of [config.extends].flat()) {
      if (typeof base === "string" && !this.#read(resolve(folder, base))) this.#read(resolve(folder, `${base}.json`));
    }
    const options = isObject(config.compilerOptions) ? config.compilerOptions : {};
    for (const key of SEMANTICS) if (key in options) this.compilerOptions[key] = options[key];
    if (typeof options.baseUrl === "string") this.#baseUrl = resolve(folder, options.baseUrl);
    if (isObject(options.paths)) this.#paths = { folder, patterns: options.paths };
    return true;
  }
}
