// Conversations that outlive a process.

import type { ModelMessage } from "ai";
import { ARRAY, checkOptions } from "../define/option-rules.js";
import { skillNames } from "../define/skill.js";
import { checkAccess, reaches, tenantOf } from "../runtime/access.js";
import { internalsOf } from "../runtime/internals.js";
import { checkCallOptions } from "../runtime/options.js";
import type { Access, CallOptions, Runtime, ToolEntry } from "../runtime/types.js";
import { unlessAborted } from "../shared/abort.js";
import { ifNotFound } from "../shared/errors.js";
import { forget, leaseMsOf } from "./background.js";
import { Loop } from "./loop.js";
import { copyOf } from "./message-json.js";
import { SEND_OPTIONS, SESSION_OPTIONS, type Setup } from "./options.js";
import { beginProgress, type Progress } from "./progress.js";
import { notFound, SessionLog } from "./session-log.js";
import { type Streaming, streamOf } from "./stream.js";
import { readPrompt, withEveryAnswer } from "./transcript.js";
import { distrust, holdsOutsideData } from "./trust.js";
import type { AskResult, AskStream, Prompt, SendOptions } from "./types.js";

export interface SessionOptions
  extends Pick<SendOptions, "tools" | "skills" | "system">,
    Pick<CallOptions, "tenantId" | "userId"> {}

/** A session has its own identity. Another tenant or user than that is `not_found`. */
export interface SessionSendOptions extends SendOptions, Pick<CallOptions, "tenantId" | "userId"> {}

export interface Sessions {
  /** Stores a new session, once its tools have loaded. */
  create(options?: SessionOptions): Promise<Session>;
  /** Reloads a session. Tools are never stored, so pass them again. With a `userId`, another user's is `not_found`. */
  get(id: string, options?: Access & Pick<SessionOptions, "tools">): Promise<Session>;
  /**
   * Cancels its calls that have yet to start, and removes it, its transcript and its stored results. To find those in a
   * folder or S3, it reads the first line of every stored result.
   */
  delete(id: string, options?: Access): Promise<void>;
}

export interface Session {
  /** It can't be guessed, and is the `sessionId` of the session's calls. */
  readonly id: string;
  /** The conversation, as of the last `get` or `send`. Every call in it has its answer. */
  readonly transcript: ModelMessage[];
  /**
   * Adds to the conversation, and runs the loop. It waits for this process's earlier sends. One that ends before the
   * model's first turn stores nothing, and can be sent again.
   */
  send(prompt: Prompt, options?: SessionSendOptions): Promise<AskResult>;
  /** Like `send`, with the text and the calls as they come. */
  stream(prompt: Prompt, options?: SessionSendOptions): AskStream;
  /** Goes on with no new message: after a pause, an error or `maxSteps`, or to deliver late results. */
  resume(options?: SessionSendOptions): Promise<AskResult>;
}

/** The last queued send of each session. */
const queues = new WeakMap<Runtime, Map<string, Promise<unknown>>>();

export function createSessions(setup: Setup): Sessions {
  const { documents, view } = internalsOf(setup.runtime);
  async function load(tools: readonly ToolEntry[] | undefined): Promise<Runtime> {
    const runtime = view({ tools });
    await runtime.ready();
    return runtime;
  }

  async function find(id: string, access: Access): Promise<SessionLog> {
    const log = await SessionLog.find(documents, id, access.tenantId);
    if (!reaches(access, { ...log.fields, sessionId: id })) throw notFound(id);
    return log;
  }

  return {
    async create(options = {}) {
      checkOptions("sessions.create", options, SESSION_OPTIONS);
      const { tenantId, userId } = checkCallOptions(options);
      const skills = skillNames(options.skills);
      // A misspelt skill throws here, and not at the first send.
      view({ skills });
      const runtime = await load(options.tools);
      const log = await SessionLog.create(documents, { tenantId, userId, skills, system: options.system });
      return sessionOf(setup, log, runtime, options.tools);
    },

    async get(id, options = {}) {
      const access = checkAccess(setup.runtime, "sessions.get", options, "tools");
      checkOptions("sessions.get", { tools: options.tools }, { tools: ARRAY });
      const log = await find(id, access);
      await log.refresh();
      return sessionOf(setup, log, await load(options.tools), options.tools);
    },

    async delete(id, options = {}) {
      const log = await find(id, checkAccess(setup.runtime, "sessions.delete", options));
      // The session goes last, so that a delete which a crash cut short can be made again.
      await cleanUp(setup.runtime, log);
      await log.delete();
      // A send may have parked a call meanwhile.
      await cleanUp(setup.runtime, log);
    },
  };
}

/** Cancels a session's waiting calls, and deletes its stored results. */
async function cleanUp(runtime: Runtime, { id: sessionId, fields }: SessionLog): Promise<void> {
  const { calls, documents } = internalsOf(runtime);
  await calls.endSession({ tenantId: tenantOf(fields), sessionId });
  await forget(documents, { ...fields, sessionId });
}

/** A background call may store its result after its session has been deleted. */
async function cleanUpAfter(runtime: Runtime, log: SessionLog, call: string): Promise<void> {
  const tenantId = tenantOf(log.fields);
  if (!(await runtime.wait(call, { tenantId })).artifact) return;
  const found = await SessionLog.find(internalsOf(runtime).documents, log.id, tenantId).catch(ifNotFound);
  if (!found) await cleanUp(runtime, log);
}

function sessionOf(setup: Setup, log: SessionLog, runtime: Runtime, tools: readonly ToolEntry[] = []): Session {
  const { id, fields } = log;
  const identity = { tenantId: fields.tenantId, userId: fields.userId, sessionId: id };

  async function send(
    newMessages: readonly ModelMessage[],
    given: SendOptions,
    streaming?: Streaming,
  ): Promise<AskResult> {
    checkOptions("send", given, SEND_OPTIONS);
    const { tenantId, userId = fields.userId } = checkCallOptions(given);
    if ((tenantId && tenantId !== tenantOf(fields)) || userId !== fields.userId) throw notFound(id);
    // Copied, since the app may change its own objects later.
    const added = newMessages.map(copyOf);
    const options = {
      ...given,
      ...identity,
      signal: streaming?.signal ?? given.signal,
      tools: [...tools, ...(given.tools ?? [])],
      skills: given.skills ?? fields.skills,
      system: [fields.system, given.system].filter(Boolean).join("\n\n"),
    };
    const checkpoint = ({ messages }: Progress): Promise<void> =>
      log.write(messages).catch(async (error) => {
        // It was deleted while this turn's calls were being made.
        if (error?.code === "not_found") await cleanUp(setup.runtime, log);
        throw error;
      });
    const driver = { session: runtime, checkpoint, onEvent: streaming?.onEvent };

    function loop(): Promise<AskResult> {
      // A process may have died between a turn of the model and its results.
      const messages = [...withEveryAnswer(log.messages), ...added];
      const progress = beginProgress(messages, options, { is: added.length > 0 ? "ask" : "wait" });
      return new Loop(setup, progress, options, driver).run();
    }
    async function run(): Promise<AskResult> {
      await log.refresh();
      if (holdsOutsideData(added, runtime)) await distrust(runtime, identity);
      return loop();
    }
    const leaseMs = leaseMsOf(setup.runtime);
    const result = await afterEarlierSends(setup.runtime, id, options.signal, () => log.withLease(leaseMs, run));
    for (const call of result?.calls ?? []) {
      if (call.status === "running") cleanUpAfter(setup.runtime, log, call.id).catch(() => {});
    }
    // The signal fired while the send was queued, so this loop only gives the cancelled result.
    return result ?? loop();
  }

  return {
    id,
    get transcript() {
      return withEveryAnswer(log.messages);
    },
    send: async (prompt, options = {}) => send(readPrompt(prompt), options),
    stream: (prompt, options = {}) => streamOf(options?.signal, (to) => send(readPrompt(prompt), options, to)),
    resume: (options = {}) => send([], options),
  };
}

/** Gives nothing if the signal fires while the work still waits. */
function afterEarlierSends<T>(
  runtime: Runtime,
  id: string,
  signal: AbortSignal | undefined,
  work: () => Promise<T>,
): Promise<T | undefined> {
  const queue = queues.get(runtime) ?? new Map<string, Promise<unknown>>();
  const earlier = queue.get(id);
  const done = unlessAborted(earlier, signal).then(work, () => undefined);
  const dequeue = (): void => {
    if (queue.get(id) === last) queue.delete(id);
  };
  const last = Promise.allSettled([earlier, done]).then(dequeue);
  queues.set(runtime, queue.set(id, last));
  return done;
}
