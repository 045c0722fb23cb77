import { ToolbayError } from "../../../define/errors.js";
import { forOwnCallOnly } from "../../../runtime/scripts.js";
import { isFinal } from "../../../runtime/status.js";
import type { CallEvent, CallOptions, CallRequest, CallResult, Runtime, ToolCall } from "../../../runtime/types.js";
import { ifNotFound } from "../../../shared/errors.js";
import { stringifyExactly } from "../../../shared/exact-json.js";
import { listsOwnOnly, reaches, userOf } from "../../auth/authenticate.js";
import {
  artifactOwners,
  briefResult,
  lostResult,
  ownerRevision,
  publicResult,
  reportPrivate,
} from "../../calls/records.js";
import { summaryOfNew } from "../../calls/timeline.js";
import { abortOnDisconnect } from "../disconnect.js";
import { json, notFound } from "../errors.js";
import type { Attempt, Reply } from "../idempotency.js";
import { type Frame, lastEventId } from "../streams.js";
import { get, IDENTITY_FIELDS, type Incoming, post, type Route, type Services } from "./route.js";

export function replyOf(result: CallResult): Reply {
  return { body: publicResult(result), brief: () => briefResult(result) };
}

/** A call's current result, if the key may access it. */
export async function findCall({ key, id }: Incoming, { runtime, timeline }: Services): Promise<CallResult> {
  const { tenantId } = key;
  const isReached = key.userId === undefined || reaches(key, (await timeline.ownerOf({ tenantId, id })) ?? {});
  const result = isReached && (await runtime.get(id, { tenantId }).catch(ifNotFound));
  if (!result) throw notFound("call");
  return result;
}

type Caller = CallOptions & { readonly tenantId: string };

/** A call whose id is stored before it can start, so that no repeat of the request starts it again. */
async function callOnce(runtime: Runtime, call: CallRequest, options: Caller, attempt: Attempt) {
  const { earlier } = attempt;
  if (earlier !== undefined) {
    const result = await runtime.get(earlier, { tenantId: options.tenantId }).catch(ifNotFound);
    return result ?? lostResult(earlier, call.name, call.callId);
  }
  let writing: Promise<void> | undefined;
  const onToolCall = (made: ToolCall): Promise<void> => {
    void options.onToolCall?.(made);
    writing = attempt.starting(made.id);
    return writing;
  };
  const result = await runtime.call(call, { ...options, onToolCall: forOwnCallOnly(onToolCall) });
  await writing;
  // Nothing has started, so a repeat should try again and not be given this.
  if (!writing && result.error && ["store_unavailable", "closed"].includes(result.error.code)) {
    throw new ToolbayError(result.error.code, result.error.message);
  }
  return result;
}

async function* framesOf(events: AsyncIterable<CallEvent>, after: number): AsyncGenerator<Frame> {
  for await (const event of events) {
    if (event.seq <= after) continue;
    const shown = event.type === "tool_result" ? briefResult(event) : event;
    yield { id: event.seq, type: event.type, json: stringifyExactly(shown) };
  }
}

export const CALL_ROUTES: readonly Route[] = [
  get({
    operationId: "getMe",
    path: "/v1/me",
    summary: "The key's tenant, name and scopes",
    answer: "Key",
    handle: async ({ key }) => ({ body: key }),
  }),
  get({
    operationId: "listTools",
    path: "/v1/tools",
    summary: "The tools, with their schemas",
    answer: "Tools",
    handle: async (_, { runtime }) => ({ body: { tools: runtime.tools.list() } }),
  }),
  post({
    operationId: "createCall",
    path: "/v1/calls",
    summary: "Make a call, and get its result whatever its status",
    scopes: ["call"],
    fields: {
      name: { kind: "text", required: true, description: "The tool." },
      arguments: { kind: "arguments", description: "An object, or the model's raw text." },
      callId: { kind: "name", description: "The provider's id for the call." },
      ...IDENTITY_FIELDS,
    },
    answer: "CallResult",
    async handle({ request, key, body, attempt }, services) {
      const { runtime, internals, backlog, timeline, feed, report } = services;
      const [{ tenantId }, userId, { sessionId }] = [key, userOf(key, body.userId), body];
      const call = { name: body.name, arguments: body.arguments, callId: body.callId };
      const keyId = listsOwnOnly(key) ? key.id : undefined;
      const createdAt = Date.now();
      const note = (id: string): void => timeline.add({ id, tenantId, userId, sessionId, keyId });
      // A key's own stream has to know that the call is that key's before the tool starts.
      const announce = (made: ToolCall): void => {
        note(made.id);
        feed.announce(summaryOfNew(made, createdAt));
      };
      const onToolCall = feed.isFollowing(keyId) ? forOwnCallOnly(announce) : undefined;
      const refusal = backlog.callRefusal(tenantId);
      if (refusal && attempt?.earlier === undefined && internals.tools.mayPark(body.name)) throw refusal;
      const settle = backlog.reserveCall(tenantId, body.arguments);
      let result: CallResult | undefined;
      try {
        // A client that sent an Idempotency-Key will ask again for the outcome, so a disconnect cancels nothing.
        result = await (attempt
          ? callOnce(runtime, call, { tenantId, userId, sessionId, onToolCall }, attempt)
          : abortOnDisconnect(request, (signal) =>
              runtime.call(call, { tenantId, userId, sessionId, onToolCall, signal }),
            ));
      } finally {
        settle(result?.status === "pending");
      }
      note(result.id);
      reportPrivate(result, report);
      const [{ documents }, made] = [internals, { tenantId, id: result.id, userId, sessionId }];
      if (result.artifact && userId !== undefined) {
        await documents.save([ownerRevision(documents, made, userId)]).catch(report);
      }
      if (keyId !== undefined && (result.status === "pending" || result.decision)) {
        const ids = [result.id, ...(result.waitingFor ?? [])];
        await Promise.all(ids.map((id) => internals.calls.setKey(id, keyId))).catch(report);
      }
      return replyOf(result);
    },
    async update({ key: { tenantId }, answer }, { runtime }) {
      const { id, callId, status } = JSON.parse(answer) as CallResult;
      if (isFinal(status) && status !== "unknown") return undefined;
      const result = await runtime.get(id, { tenantId }).catch(ifNotFound);
      return result && result.status !== status ? replyOf({ ...result, callId }) : undefined;
    },
  }),
  get({
    operationId: "listCalls",
    path: "/v1/calls",
    summary: "Look calls up, newest first",
    limit: [50, 200],
    filtered: "calls",
    answer: "Calls",
    handle: async ({ key, filter, limit }, { timeline }) => ({ body: await timeline.list(key, { ...filter, limit }) }),
  }),
  get({
    operationId: "getCall",
    path: "/v1/calls/:id",
    summary: "How a call stands",
    answer: "CallResult",
    handle: async (incoming, services) => replyOf(await findCall(incoming, services)),
  }),
  get({
    operationId: "streamCallEvents",
    path: "/v1/calls/:id/events",
    summary: "A call's events, from the first to its result",
    stream: "resumable",
    answer: "CallEvent",
    async handle(incoming, services) {
      const { request, key, id } = incoming;
      await findCall(incoming, services);
      const after = lastEventId(request);
      return services.streams.open(request, key, (signal) => {
        const events = services.runtime.events(id, { tenantId: key.tenantId });
        signal.addEventListener("abort", () => events.return?.().catch(() => {}));
        return framesOf(events, after);
      });
    },
  }),
  post({
    operationId: "cancelCall",
    path: "/v1/calls/:id/cancel",
    summary: "Call a call off",
    scopes: ["call", "approve"],
    fields: {},
    answer: "CallResult",
    async handle(incoming, services) {
      const [{ tenantId }, { id }] = [incoming.key, await findCall(incoming, services)];
      const result = await services.runtime.cancel(id, { tenantId });
      await services.afterDecision({ tenantId, id });
      return replyOf(result);
    },
  }),
  get({
    operationId: "streamEvents",
    path: "/v1/events",
    summary: "The events of the calls that the key can list, from now on",
    filtered: true,
    stream: "live",
    answer: "LiveEvent",
    handle: ({ request, key, filter }, { streams, feed }) =>
      streams.open(request, key, (signal) => feed.subscribe(key, filter, signal)),
  }),
  get({
    operationId: "getArtifact",
    path: "/v1/artifacts/:id",
    summary: "The whole JSON of a stored result",
    answer: "Artifact",
    async handle({ key, id }, { runtime, internals, timeline }) {
      const callKey = { tenantId: key.tenantId, id };
      if (key.userId !== undefined) {
        const owner =
          (await timeline.ownerOf(callKey)) ?? (await artifactOwners(internals.documents).load(callKey))?.value;
        if (!reaches(key, owner ?? {})) throw notFound("artifact");
      }
      const bytes = await runtime.artifacts.read(id, { tenantId: key.tenantId }).catch(ifNotFound);
      if (!bytes) throw notFound("artifact");
      return json(bytes);
    },
  }),
];
