import { checkOptions, isLocation, passedOn, type Rules } from "../define/option-rules.js";
import type { ToolFactory } from "../define/types.js";
import type { Limits } from "../runtime/types.js";
import { LOAD_LIMITS } from "./load-component.js";

export interface LoadSandboxedOptions {
  /** A file or folder from which a package or a relative path is found. The working directory by default. */
  readonly from?: string | URL | undefined;
  /** For building and loading it now. Its calls keep to the limits of their runtime. */
  readonly limits?: Pick<Limits, "componentBytes" | "compileMs" | "memoryBytes"> | undefined;
}

const OPTIONS: Rules = { from: [isLocation, "a URL or a path"], ...passedOn("limits") };
const SOURCE: Rules = { source: [isLocation, "a package's name, a path or a file URL"] };

/**
 * Makes a factory of each tool that a module exports, by its export's name. The module is an installed package, a
 * JavaScript or TypeScript file, or what `toolbay build --wasm` made of one. None of its code runs outside the sandbox.
 */
export async function loadSandboxed<Name extends string = string>(
  source: string | URL,
  options: LoadSandboxedOptions = {},
): Promise<Record<Name, ToolFactory<string, unknown, Record<string, unknown>>>> {
  checkOptions("loadSandboxed", { source: source ?? null }, SOURCE, "invalid_definition");
  checkOptions("loadSandboxed", options, OPTIONS, "invalid_definition");
  checkOptions("loadSandboxed: limits", options.limits ?? {}, LOAD_LIMITS, "invalid_definition");
  return (await import("./javascript/load.js")).loadFactories(source, options.from, options.limits ?? {}) as never;
}
