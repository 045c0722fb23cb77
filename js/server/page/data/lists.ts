import type { Api } from "./api.js";
import type { Call } from "./calls.js";
import { parseExactly } from "./json.js";

export interface Calls {
  readonly calls: readonly Call[];
  readonly hasMore: boolean;
  /** How many match, for the calls that wait. */
  readonly total?: number | undefined;
}

type Page = Partial<Record<"calls" | "approvals", Call[]>> & { cursor?: string; total?: number };

/** The first pages of a list. */
export async function loadCalls(
  api: Api,
  list: "calls" | "approvals",
  query: Parameters<Api["get"]>[1],
  pages = 1,
): Promise<Calls> {
  const calls: Call[] = [];
  let page: Page = {};
  for (let left = pages; left > 0 && (left === pages || page.cursor); left--) {
    page = await api.get<Page>(list, { ...query, cursor: page.cursor }, parseExactly);
    calls.push(...(page[list] ?? []));
  }
  return { calls, hasMore: page.cursor !== undefined, total: page.total };
}
