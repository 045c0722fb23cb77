// The AI SDK and OpenAI Agents can pause only for a call that the model makes, and only before it starts. So when a script
// waits, the wrapped model isn't asked: its next turn is a stand-in for each parked call, with that call's name and
// arguments. The framework pauses for those, and its answers decide the calls. The model is never shown a stand-in, and
// gets the script's result late.

import { isDeepStrictEqual } from "node:util";
import { RUN_SCRIPT } from "../runtime/built-in-names.js";
import type { ListedCall } from "../runtime/call-list.js";
import type { FrameworkCall } from "../runtime/internals.js";
import { noticesIn } from "../runtime/results.js";
import { awaitsDecision } from "../runtime/status.js";
import { ifNotFound, ifUnavailable } from "../shared/errors.js";
import { parseObject } from "../values/json.js";
import type { Adapter, FrameworkDecision } from "./adapter.js";
import type { HistoryText } from "./late-results.js";
import type { Caller } from "./options.js";
import type { Reply } from "./reply.js";

/** With a call's id it makes 40 characters, which is the most that every provider takes. */
const PREFIX = "wait_";

/** What a model's turn would hold of a call. */
export interface StandIn {
  readonly callId: string;
  readonly name: string;
  /** JSON. */
  readonly input: string;
}

export function isStandIn(callId: unknown): callId is string {
  return typeof callId === "string" && /^wait_tc_[\da-f]{32}$/.test(callId);
}

/** A tool that the framework doesn't have is named in the arguments of `run_script`. */
const wrapped = ({ name, input }: ListedCall): object => ({ name, arguments: input });

export class StandIns<From extends readonly unknown[]> {
  constructor(private readonly adapter: Adapter<From>) {}

  /** The parked calls of the scripts whose answers the model has yet to see, less those that the history has asked about. */
  async waiting(
    unseen: readonly HistoryText[],
    asked: ReadonlySet<unknown>,
    callerOf: () => Promise<Caller>,
  ): Promise<ListedCall[]> {
    const answers = unseen.filter(({ call }) => call);
    const calls: ListedCall[] = [];
    for (const id of new Set(answers.flatMap(({ text }) => noticesIn(text).openCall ?? []))) {
      const caller = await callerOf();
      // If the store is unavailable, the model is told that the script waits.
      const script = await this.adapter.loadPaused({ id }, caller).catch(ifUnavailable);
      if (script?.result.status !== "pending") continue;
      for (const { result } of await this.adapter.awaitedCalls(script.result, caller)) {
        if (!awaitsDecision(result) || asked.has(PREFIX + result.id)) continue;
        calls.push(await this.adapter.describe(result.id, caller));
      }
    }
    return calls;
  }

  /** `mayCall` says which tools the model could have called in this turn. */
  turnFor(calls: readonly ListedCall[], mayCall: (name: string) => boolean): StandIn[] {
    return calls.flatMap((call) => {
      const isOffered = this.adapter.offers(call.name) && mayCall(call.name);
      const [name, input] = isOffered ? [call.name, call.input] : [RUN_SCRIPT, wrapped(call)];
      return mayCall(name) ? { callId: PREFIX + call.id, name, input: JSON.stringify(input) } : [];
    });
  }

  /** The call that it stands for. Anyone may have written a history, so it must show just what that call would run on. */
  async callOf({ callId, name, arguments: given }: FrameworkCall, caller: Caller): Promise<ListedCall | undefined> {
    const call = await this.#find(callId, caller);
    const input = typeof given === "string" ? parseObject(given) : given;
    const expected = name === RUN_SCRIPT ? call && wrapped(call) : name === call?.name && call.input;
    return expected && isDeepStrictEqual(input, expected) ? call : undefined;
  }

  async isUndecided(standIn: FrameworkCall, caller: Caller): Promise<boolean> {
    const held = await this.adapter.loadPaused(await this.callOf(standIn, caller), caller);
    return held !== undefined && awaitsDecision(held.result);
  }

  /** Passes a yes on, if there is one. The script runs the call when it is continued, before the model's next turn. */
  async run(standIn: FrameworkCall, isApproved: boolean, caller: Caller): Promise<Reply | undefined> {
    const call = await this.callOf(standIn, caller);
    const result = await this.#decide(call, isApproved ? { approved: true } : undefined, caller);
    if (!result) return undefined;
    const content = `A script made this call, and ${awaitsDecision(result) ? "still waits for a" : "goes on with its"} decision.`;
    return { id: result.id, status: result.status, content };
  }

  async deny(callId: string, reason: string | undefined, caller: Caller): Promise<void> {
    await this.#decide(await this.#find(callId, caller), { approved: false, reason }, caller);
  }

  async #find(callId: string | undefined, caller: Caller): Promise<ListedCall | undefined> {
    if (!isStandIn(callId)) return undefined;
    const call = await this.adapter.describe(callId.slice(PREFIX.length), caller).catch(ifNotFound);
    return call?.parentId === undefined ? undefined : call;
  }

  async #decide(call: ListedCall | undefined, answer: FrameworkDecision | undefined, caller: Caller) {
    const held = await this.adapter.loadPaused(call, caller);
    return (held && answer ? await this.adapter.decide(held, answer, caller) : held)?.result;
  }
}
