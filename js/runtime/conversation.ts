// Gives a tool that was written for the AI SDK the messages that led to its call.

import { AsyncLocalStorage } from "node:async_hooks";
import { native } from "../native/index.js";
import type { CallOptions } from "./types.js";

type Identity = Pick<CallOptions, "tenantId" | "userId" | "sessionId">;
/** `undefined` where no conversation is known. */
type Messages = readonly unknown[] | undefined;

/** Made for the first such tool, as it slows every promise of the process. */
let current: AsyncLocalStorage<{ readonly caller: Identity; readonly messages: Messages }> | undefined;

/** Runs work that makes or resumes a caller's calls. */
export function withMessages<T>(caller: Identity, messages: Messages, work: () => T): T {
  return current ? current.run({ caller, messages }, work) : work();
}

/** Gives a function that finds a call's messages. A call that is made for someone else meanwhile has none. */
export function messageReader(): (call: Identity) => Messages {
  current ??= new AsyncLocalStorage();
  return ({ tenantId, userId, sessionId }) => {
    const { caller, messages } = current?.getStore() ?? { caller: {}, messages: undefined };
    const isSameUser = (caller.tenantId ?? native().DEFAULT_TENANT) === tenantId && caller.userId === userId;
    // A script that has no session is given one.
    const isSameSession = (caller.sessionId ?? sessionId) === sessionId;
    return isSameUser && isSameSession ? messages?.slice() : undefined;
  };
}
