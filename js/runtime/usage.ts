import type { Usage } from "../define/context.js";

export const NO_USAGE: Usage = Object.freeze({ inputTokens: 0, outputTokens: 0, totalTokens: 0 });

/** A count that the provider left out is 0. */
export function usageOf(counted: { inputTokens: number | undefined; outputTokens: number | undefined }): Usage {
  const { inputTokens = 0, outputTokens = 0 } = counted;
  return { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens };
}

export function addUsage(a: Usage, b: Usage): Usage {
  return usageOf({ inputTokens: a.inputTokens + b.inputTokens, outputTokens: a.outputTokens + b.outputTokens });
}
