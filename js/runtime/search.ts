// The `search` option and `tools.search`. The ranking is in `crates/toolbay/src/tools/search/`.

import { misuse } from "../define/errors.js";
import { COUNT, checkOptions, PASSED_ON, type Rules } from "../define/option-rules.js";
import { Task } from "./bridge/task.js";
import type { View } from "./bridge/view.js";
import type { CallOptions, ToolListing } from "./types.js";

export interface SearchOptions {
  /** The tools that a model is offered all the same. */
  readonly always?: readonly string[] | undefined;
  /**
   * Gives a vector for each text, in order. Its ranking is fused with the built-in one. Tools are sent 64 at a time. It
   * has 10 s for a query and 30 s for a batch, and in `find_tools` half of `limits.timeoutMs` in all.
   */
  readonly embed?:
    | ((texts: string[]) => readonly ArrayLike<number>[] | PromiseLike<readonly ArrayLike<number>[]>)
    | undefined;
}

export interface ToolSearchOptions extends Pick<CallOptions, "skills"> {
  /** 5 by default. */
  readonly limit?: number | undefined;
}

const OPTIONS: Rules = {
  limit: COUNT,
  skills: PASSED_ON,
};

const MAX_LIMIT = 2 ** 32 - 1;

export async function searchTools(view: View, query: string, options: ToolSearchOptions = {}): Promise<ToolListing[]> {
  if (typeof query !== "string") throw misuse("tools.search takes the query as a string.");
  checkOptions("tools.search", options, OPTIONS);
  const { bridge, runtimeId } = view.with(options);
  const task = new Task<ToolListing[]>(bridge);
  bridge.native.search.beginSearch(runtimeId, task.token, query, options.limit && Math.min(options.limit, MAX_LIMIT));
  return task.run();
}
