// What a LangGraph run says about a call: which turn made it, where in that turn, and whether it can pause.

import type * as Messages from "@langchain/core/messages";
import { isMarked } from "../../agent/trust.js";
import type { Runtime } from "../../runtime/types.js";
import { digestOf } from "../../values/json.js";
import { hasUntrustedResult } from "../history-trust.js";
import type { HistoryText } from "../late-results.js";
import type { Interrupt, PausableGraph } from "./approval.js";
import type { ToolProgress } from "./index.js";

export type Configurable = Readonly<Record<string, unknown>>;

type History = readonly Messages.BaseMessage[];

/** What a graph adds to a tool's config. */
export interface Run {
  readonly context?: unknown;
  readonly configurable?: Configurable | undefined;
  /** A `ToolNode` also takes the messages alone. */
  readonly state?: { readonly messages?: History } | History | null | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly toolCall?: { readonly id?: string | undefined } | undefined;
  readonly interrupt?: Interrupt | undefined;
  readonly writer?: ((progress: ToolProgress) => void) | null | undefined;
}

interface Checkpointer {
  getTuple(config: object): Promise<{ pendingWrites?: [task: string, channel: string, value: unknown][] } | undefined>;
}

function historyOf({ state }: Run): History {
  const messages = Array.isArray(state) ? state : (state as { messages?: unknown } | null | undefined)?.messages;
  return Array.isArray(messages) ? messages : [];
}

const isFromModel = (message: Messages.BaseMessage | undefined): boolean => message?.type === "ai";

/** The model's message that made the call. */
export function messageOf(run: Run): Messages.AIMessage | undefined {
  return historyOf(run).findLast(isFromModel) as Messages.AIMessage | undefined;
}

/** Where the call is among those of its turn that are ours, and have no answer yet. */
export function indexOf(run: Run, isOurs: (name: string) => boolean): number | undefined {
  const history = historyOf(run);
  const since = history.slice(history.findLastIndex(isFromModel) + 1) as Messages.ToolMessage[];
  const answered = new Set(since.map((message) => message?.tool_call_id));
  const calls = messageOf(run)?.tool_calls?.filter(({ id, name }) => isOurs(name) && !answered.has(id ?? "")) ?? [];
  const index = calls.findIndex(({ id }) => id === run.toolCall?.id);
  return index < 0 ? undefined : index;
}

/** The same whenever a turn is resumed, and different for any other. Outside a graph there is none. */
export function turnTokenOf(run: Run): string | undefined {
  const { thread_id, checkpoint_map } = run.configurable ?? {};
  const history = historyOf(run);
  const at = history.findLastIndex(isFromModel);
  // An update to a paused thread's state makes a new checkpoint, and leaves the message as it is.
  if (at >= 0 && pausableGraphOf(run)) return digestOf([String(thread_id), history[at]?.id, at]);
  return checkpoint_map === undefined ? undefined : digestOf([checkpoint_map]);
}

/** An object that identifies this run of a node, if the node can pause and may run other calls too. */
export function sharedNodeOf(run: Run): object | undefined {
  const scratchpad = run.configurable?.__pregel_scratchpad as
    | { currentTaskInput?: { lg_tool_call?: unknown } }
    | undefined;
  return run.toolCall?.id && pausableGraphOf(run) && !scratchpad?.currentTaskInput?.lg_tool_call
    ? scratchpad
    : undefined;
}

export function holdsOutsideData(run: Run, runtime: Runtime): boolean {
  const history = historyOf(run);
  if (history.some((message) => isMarked(String(message?.text)))) return true;
  const texts = history.flatMap((message): HistoryText[] => {
    if (message?.type !== "tool") return message?.type === "human" ? [{ text: "" }] : [];
    const { text, name = "", tool_call_id: callId } = message as Messages.ToolMessage;
    return [{ text: String(text), call: { name, callId } }];
  });
  return hasUntrustedResult(texts, runtime);
}

export function pausableGraphOf({ interrupt, configurable = {} }: Run): PausableGraph | undefined {
  const checkpointer = configurable.__pregel_checkpointer as Checkpointer | undefined;
  if (!interrupt || !checkpointer) return undefined;
  return {
    interrupt,
    async wasInterruptedFor(id) {
      // A task's namespace is its graph's, and one more part.
      const checkpoint_ns = String(configurable.checkpoint_ns).split("|").slice(0, -1).join("|");
      const checkpoint_id = (configurable.checkpoint_map as Configurable | undefined)?.[checkpoint_ns];
      const saved = await checkpointer.getTuple({
        configurable: { thread_id: configurable.thread_id, checkpoint_ns, checkpoint_id },
      });
      const writes = saved?.pendingWrites?.filter(([, channel]) => ["__interrupt__", "__resume__"].includes(channel));
      return JSON.stringify(writes ?? []).includes(id);
    },
  };
}
