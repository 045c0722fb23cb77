// A runtime's quotas. What they mean is decided in `crates/toolbay/src/quota/`.

import { misuse } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import { ABOVE_ZERO, BOOLEAN, checkOptions, type Rules, STRING } from "../define/option-rules.js";
import type { Bridge } from "./bridge/bridge.js";
import { identityJson, readCallOptions, wholeMs } from "./options.js";
import type { CallOptions, ToolCall } from "./types.js";

/** A bound on how many calls may start, or on the sum of their amounts. */
export interface Quota {
  /** The store keeps its charges under this. */
  readonly name: string;
  /** The tools that it counts, by name, where `*` stands for any text. All of them by default. */
  readonly tools?: readonly string[] | undefined;
  /** Who shares an allowance. Each but `all` is within one tenant, and a run falls back to its session. */
  readonly per: "all" | "tenant" | "user" | "session" | "run";
  readonly max: number;
  /** What a call costs: a path in its input, or a function, which may be asked more than once. 1 by default. */
  readonly amount?: string | ((call: ToolCall) => number | PromiseLike<number>) | undefined;
  /** How long a charge counts. For good, by default. */
  readonly windowMs?: number | undefined;
  /** Gives each tool and input an allowance of its own, which stops a model that loops. */
  readonly sameInput?: boolean | undefined;
  /** Whether a call that would pass it is denied, which is the default, or parked for a person. */
  readonly over?: "deny" | "defer" | undefined;
}

/** How much of an allowance has been used. Only approved calls, or a lowered `max`, take `used` past `max`. */
export interface QuotaUsage {
  readonly used: number;
  readonly max: number;
}

export interface Quotas {
  /** The use of the allowance that a call of this identity would be charged to. */
  usage(name: string, identity?: Pick<CallOptions, "tenantId" | "userId" | "sessionId" | "runId">): Promise<QuotaUsage>;
  /** The quotas' settings. An `amount` that is a function is left out. */
  list(): Quota[];
}

type Amount = Exclude<Quota["amount"], string | undefined>;

export interface ReadQuotas {
  readonly settings: unknown[];
  /** By their quota's place. */
  readonly amounts: ReadonlyMap<number, Amount>;
}

const QUOTA: Rules = {
  name: STRING,
  tools: [Array.isArray, "an array of names"],
  per: STRING,
  max: [Number.isFinite, "a finite number"],
  amount: [(value) => ["string", "function"].includes(typeof value), "a path in the input, or a function of the call"],
  windowMs: ABOVE_ZERO,
  sameInput: BOOLEAN,
  over: STRING,
};

/** Splits quotas into what the core reads, and the functions that stay here. */
export function readQuotas(quotas: readonly Quota[] = []): ReadQuotas {
  const amounts = new Map<number, Amount>();
  const settings = Array.from(quotas, (quota, place) => {
    const isNamed = isObject(quota) && typeof quota.name === "string";
    checkOptions(
      isNamed ? `Quota ${JSON.stringify(quota.name)}` : `quotas[${place}]`,
      quota,
      QUOTA,
      "invalid_definition",
    );
    if (typeof quota.amount !== "function") return wholeMs(quota);
    amounts.set(place, quota.amount);
    return wholeMs({ ...quota, amount: undefined });
  });
  return { settings, amounts };
}

export function quotasOf(bridge: Bridge): Quotas {
  const { native, runtimeId } = bridge;
  return {
    async usage(name, identity) {
      if (typeof name !== "string") throw misuse("quotas.usage takes a quota's name.");
      const json = identityJson(readCallOptions("quotas.usage", identity));
      return bridge.operate((token) => native.quotas.usage(runtimeId, token, name, json));
    },
    list: () => JSON.parse(native.quotas.settings(runtimeId)),
  };
}
