// What the host and a module's runner tell each other. Rust's side is `crates/toolbay-wasm/src/call/module/`.

import type { Annotations } from "../../define/types.js";
import type { Caller, Revival } from "../../native/messages.js";

/** A built file outlives the Toolbay that made it. Raise this when the host could no longer call an older one. */
export const PROTOCOL = 1;

/** One item of the `tools` that a module describes itself with. */
export interface Description {
  readonly export: string;
  readonly name: string;
  readonly description: string;
  readonly input?: object | undefined;
  readonly output?: object | undefined;
  readonly options?: object | undefined;
  readonly annotations: Annotations | undefined;
  readonly needsApproval: boolean;
  readonly resultTrust: string | undefined;
  readonly timeoutMs: number | undefined;
  readonly parallel: boolean | undefined;
  readonly retry: object | undefined;
  readonly concurrency: number | undefined;
  readonly hasInputLibrary?: boolean;
  readonly hasOutputLibrary?: boolean;
  readonly hasDefaults?: boolean;
  /** Why it can't run in the sandbox. */
  readonly problem: string | undefined;
}

/** A call's `configuration-json`. */
export interface Configuration {
  readonly export: string;
  readonly options: object;
  readonly revivals: readonly Revival[];
  /** With none, the runner only validates the arguments, and gives what the library made of them. */
  readonly caller: Caller | null;
}
