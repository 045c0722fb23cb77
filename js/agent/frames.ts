// Which of the bricks' tools are running on the way to here. It follows async calls, so concurrent runs don't mix.

import { AsyncLocalStorage } from "node:async_hooks";
import type { Context, Trust } from "../define/context.js";
import type { CallOptions } from "../runtime-types.js";
import { eitherSignal } from "./abort.js";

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
  readonly onToolCall?: CallOptions["onToolCall"];
}

const scopes = new AsyncLocalStorage<Scope>();

/** Outermost first. A timer that a program left behind is no longer part of it. */
export function runningFrames(): Frame[] {
  return scopes.getStore()?.frames.filter(({ isOver }) => !isOver) ?? [];
}

/** Runs a tool's handler. One that `lingers` may go on after it returns. */
export async function inFrame<T>(name: string, context: Context, lingers: boolean, work: () => T): Promise<Awaited<T>> {
  const frame: Frame = { name, context, trust: context.trust, isOver: false };
  try {
    return await scopes.run({ ...scopes.getStore(), frames: [...runningFrames(), frame] }, work);
  } finally {
    frame.isOver = !lingers;
  }
}

/** Does work for the caller of the running tool, if there is one: as its tenant, under its signal and its hook. */
export function onBehalf<Options extends CallOptions, T>(given: Options, work: (options: Options) => T): T {
  const frames = runningFrames();
  const context = frames.at(-1)?.context;
  const onToolCall = given.onToolCall ?? (context && scopes.getStore()?.onToolCall);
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
