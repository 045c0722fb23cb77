import { branded, COMPONENT } from "./brand.js";
import { ToolbayError } from "./errors.js";
import { asBytes } from "./media.js";
import { checkOptions, STRING } from "./option-rules.js";

/** A file URL, a path, the bytes themselves, or an https URL. */
export type ComponentSource = URL | string | Uint8Array | ArrayBuffer;

/** A wasm component, as a tool's `implementation`. */
export interface ComponentImplementation {
  readonly [COMPONENT]: ComponentSpec;
}

export type ComponentSpec =
  | { readonly from: "file"; readonly location: string }
  | { readonly from: "url"; readonly url: string; readonly sha256: string }
  | { readonly from: "bytes"; readonly bytes: Uint8Array }
  | { readonly from: "module"; readonly module: object; readonly export: ModuleExport };

/** One tool of a JavaScript module. See `ModuleExport` in `crates/toolbay-wasm/src/call/module/mod.rs`. */
export interface ModuleExport {
  readonly name: string;
  readonly hasInputLibrary: boolean;
  readonly outputShape: object | undefined;
  readonly hasDefaults: boolean;
  readonly timeoutMs?: number | undefined;
}

/**
 * Names a wasm component. Nothing is read until it is needed. An https URL needs the `sha256` of the file. So does an
 * http URL, which must be on this machine. A URL that has been loaded is not downloaded again.
 */
export function component(
  source: ComponentSource,
  options: { readonly sha256?: string } = {},
): ComponentImplementation {
  checkOptions("component", options, { sha256: STRING }, "invalid_definition");
  return branded({}, COMPONENT, specify(source, options.sha256));
}

function specify(source: ComponentSource, sha256: string | undefined): ComponentSpec {
  const location = source instanceof URL ? source.href : source;
  if (typeof location === "string" && /^(?!file:)[a-z][a-z\d+.-]+:\/\//i.test(location)) {
    if (typeof sha256 !== "string") {
      throw refusal("a download needs its checksum, as in component(url, { sha256 }).");
    }
    return { from: "url", url: location, sha256 };
  }
  if (sha256 !== undefined) throw refusal("sha256 is checked only for an https URL. Leave it out.");
  if (typeof location === "object" && location !== null)
    return { from: "bytes", bytes: asBytes(location, "component") };
  if (typeof location !== "string" || location === "") throw refusal("give a file URL, a path, bytes or an https URL.");
  return { from: "file", location };
}

function refusal(problem: string): ToolbayError {
  return new ToolbayError("invalid_definition", `component: ${problem}`);
}
