import { ToolbayError } from "../../define/errors.js";
import {
  artifactOwners,
  briefResult,
  lostResult,
  ownerRevision,
  publicResult,
  reportPrivate,
} from "../../runs/calls.js";
import { ifNotFound } from "../../runs/pace.js";
import type { CallEvent, CallOptions, CallRequest, CallResult, Runtime } from "../../runtime-types.js";
import { untilDeparture } from "../departure.js";
import { json, notFound } from "../errors.js";
import { reaches, userOf } from "../gate.js";
import type { Attempt, Reply } from "../idempotency.js";
import { type Frame, lastEventId } from "../streams.js";
import { type Asked, get, IDENTITY_FIELDS, post, type Route, type Services } from "./route.js";

export function replyOf(result: CallResult): Reply {
  return { body: publicResult(result), brief: () => briefResult(result) };
}

/** How a call stands, if the key reaches it. */
export async function findCall({ key, id }: Asked, { runtime, timeline }: Services): Promise<CallResult> {
  const { tenantId } = key;
  const isReached = key.userId === undefined || reaches(key, (await timeline.ownerOf({ tenantId, id })) ?? {});
  const result = isReached && (await runtime.get(id, { tenantId }).catch(ifNotFound));
  if (!result) throw notFound("call");
  return result;
}

/** A call whose id is written down before it can start, so that no repeat of the request starts it again. */
async function callOnce(runtime: Runtime, call: CallRequest, options: CallOptions, attempt: Attempt) {
  const { earlier } = attempt;
  if (earlier !== undefined) {
    const result = await runtime.get(earlier).catch(ifNotFound);
    return result ?? lostResult(earlier, call.name, call.callId);
  }
  let writing: Promise<void> | undefined;
  const onToolCall = ({ id }: { id: string }): Promise<void> => {
    writing = attempt.starting(id);
    return writing;
  };
  const result = await runtime.call(call, { ...options, onToolCall });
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
    yield { id: event.seq, type: event.type, json: JSON.stringify(shown) };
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
      const { runtime, inside, backlog, timeline, report } = services;
      const [{ tenantId }, userId, { sessionId }] = [key, userOf(key, body.userId), body];
      const createdAt = Date.now();
      const refusal = backlog.callRefusal(tenantId);
      if (refusal && attempt?.earlier === undefined && inside.mayPark(body.name)) throw refusal;
      const settle = backlog.reserveCall(tenantId, body.arguments);
      let result: CallResult | undefined;
      try {
        result = await untilDeparture(request, (signal) => {
          const options = { tenantId, userId, sessionId, signal };
          return attempt ? callOnce(runtime, body, options, attempt) : runtime.call(body, options);
        });
      } finally {
        settle(result?.status === "pending");
      }
      timeline.add({ id: result.id, tenantId, userId, createdAt, updatedAt: Date.now() });
      reportPrivate(result, report);
      if (result.artifact && userId !== undefined) {
        const { documents } = inside;
        await documents.save([ownerRevision(documents, { tenantId, id: result.id }, userId)]).catch(report);
      }
      return replyOf(result);
    },
  }),
  get({
    operationId: "listCalls",
    path: "/v1/calls",
    summary: "Recent calls, newest first",
    limit: [50, 200],
    answer: "Calls",
    handle: async ({ key, limit }, { timeline }) => ({ body: { calls: await timeline.list(key, limit) } }),
  }),
  get({
    operationId: "getCall",
    path: "/v1/calls/:id",
    summary: "How a call stands",
    answer: "CallResult",
    handle: async (asked, services) => replyOf(await findCall(asked, services)),
  }),
  get({
    operationId: "streamCallEvents",
    path: "/v1/calls/:id/events",
    summary: "A call's events, from the first to its result",
    stream: "resumable",
    answer: "CallEvent",
    async handle(asked, services) {
      const { request, key, id } = asked;
      await findCall(asked, services);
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
    async handle(asked, services) {
      const [{ tenantId }, { id }] = [asked.key, await findCall(asked, services)];
      const result = await services.runtime.cancel(id, { tenantId });
      await services.follow({ tenantId, id });
      return replyOf(result);
    },
  }),
  get({
    operationId: "streamEvents",
    path: "/v1/events",
    summary: "The events of all calls, from now on",
    stream: "live",
    answer: "LiveEvent",
    handle: ({ request, key }, { streams, feed }) =>
      streams.open(request, key, (signal) => feed.subscribe(key, signal)),
  }),
  get({
    operationId: "getArtifact",
    path: "/v1/artifacts/:id",
    summary: "The whole JSON of a stored result",
    answer: "Artifact",
    async handle({ key, id }, { runtime, inside, timeline }) {
      const place = { tenantId: key.tenantId, id };
      if (key.userId !== undefined) {
        const owner = (await timeline.ownerOf(place)) ?? (await artifactOwners(inside.documents).load(place))?.value;
        if (!reaches(key, owner ?? {})) throw notFound("artifact");
      }
      const bytes = await runtime.artifacts.read(id, { tenantId: key.tenantId }).catch(ifNotFound);
      if (!bytes) throw notFound("artifact");
      return json(bytes);
    },
  }),
];
