// The stack of running brick tools. It is kept per async context, so concurrent runs don't mix.

import { AsyncLocalStorage } from "node:async_hooks";
import { DISTRUST_CALLER, held } from "../define/brand.js";
import type { Context, Trust } from "../define/context.js";
import { ToolbayError } from "../define/errors.js";
import { native } from "../native/index.js";
import { reportAnswer } from "../runtime/bridge/report.js";
import type { CallOptions } from "../runtime/types.js";
import { eitherSignal } from "../shared/abort.js";

/** A program that runs itself without end would otherwise fill the memory long before its deadline. */
const MAX_DEPTH = 1000;

type Hook = CallOptions["onToolCall"];

export interface Frame {
  readonly name: string;
  readonly context: Context;
  /** It may have read outside data since its call began. */
  trust: Trust;
  isOver: boolean;
}

interface Scope {
  readonly frames: readonly Frame[];
  /** The hook of the ask or run that they are part of. */
  readonly onToolCall?: Hook;
}

const scopes = new AsyncLocalStorage<Scope>();

/** Outermost first. A timer that a program left behind is no longer part of it. */
export function runningFrames(): Frame[] {
  return scopes.getStore()?.frames.filter(({ isOver }) => !isOver) ?? [];
}

/** Runs a tool's handler. With `outlivesHandler`, the tool still counts as running after the handler returns. */
export async function inFrame<T>(
  name: string,
  context: Context,
  outlivesHandler: boolean,
  work: () => T,
): Promise<Awaited<T>> {
  const frame: Frame = { name, context, trust: context.trust, isOver: false };
  const frames = [...runningFrames(), frame];
  if (frames.length > MAX_DEPTH) {
    throw new ToolbayError("limit_exceeded", `"${name}" was not run: programs may nest ${MAX_DEPTH} deep at most.`);
  }
  try {
    return await scopes.run({ ...scopes.getStore(), frames }, work);
  } finally {
    frame.isOver = !outlivesHandler;
  }
}

/** Running tools may pass on the outside data that they have been given, so each one's caller is marked. */
export async function distrustCallers(frames: readonly Frame[]): Promise<void> {
  for (const frame of frames) frame.trust = "untrusted";
  await Promise.all(frames.map(({ context }) => held<() => Promise<void>>(context, DISTRUST_CALLER)?.()));
}

/** Applies an ask's hook also to the calls that its programs make. */
export function withHook<T>(hook: Hook, work: () => T): T {
  return hook ? scopes.run({ frames: runningFrames(), onToolCall: withInherited(hook) }, work) : work();
}

/** Inside a running tool, a hook adds to the one that let that tool run, and the stricter answer wins. */
function withInherited(own: Hook): Hook {
  const inherited = runningFrames().length > 0 ? scopes.getStore()?.onToolCall : undefined;
  if (!own || !inherited || own === inherited) return own ?? inherited;
  return async (call) => {
    const [first, second] = [await inherited(call), await own(call)];
    return native().calls.overrules(reportAnswer(first)[0], reportAnswer(second)[0]) ? second : first;
  };
}

/** Does work for the caller of the running tool, if there is one: as its tenant, under its signal and its hook. */
export function onBehalf<Options extends CallOptions, T>(given: Options, work: (options: Options) => T): T {
  const frames = runningFrames();
  const context = frames.at(-1)?.context;
  const onToolCall = withInherited(given.onToolCall);
  // A user and a session belong to their tenant.
  const same = (given.tenantId ?? context?.tenantId) === context?.tenantId ? context : undefined;
  const options = {
    ...given,
    tenantId: given.tenantId ?? context?.tenantId,
    userId: given.userId ?? same?.userId,
    sessionId: given.sessionId ?? same?.sessionId,
    signal: eitherSignal(given.signal, context?.signal),
    locals: given.locals ?? context?.locals,
    onToolCall,
  };
  return scopes.run({ frames, onToolCall }, () => work(options));
}
