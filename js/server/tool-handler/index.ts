// Serves tools to `httpEnv`, as a Fetch handler.

import { randomUUID } from "node:crypto";
import { FACTORY, held, TOOL } from "../../define/brand.js";
import { environmentError } from "../../define/environment.js";
import { badDefinition, ToolbayError } from "../../define/errors.js";
import { checkOptions, passedOn } from "../../define/option-rules.js";
import { refuseOverridden } from "../../define/override.js";
import type { DefinedFactory } from "../../define/tool.js";
import type { FactorySpec, Tool, ToolSpec } from "../../define/types.js";
import type { LocalRunner } from "../../environments/remote/local-runner.js";
import {
  type CallerFrame,
  type CallFrame,
  encodeFrame,
  MAX_FRAME_BYTES,
  ProtocolError,
  parseCallerFrame,
  type RunnerFrame,
} from "../../environments/remote/protocol/frames.js";
import {
  CHANNEL_HEADER,
  CLAIM_HEADER,
  CONTENT_TYPE,
  readClaim,
  type ToolClaim,
  writeClaim,
} from "../../environments/remote/protocol/http.js";
import { runnerCache } from "../../environments/remote/protocol/runner-cache.js";
import { refusal, ServedCall } from "../../environments/remote/protocol/served-call.js";
import { badOption } from "../../environments/remote/settings.js";
import { decodeUtf8 } from "../../shared/bytes.js";
import { readBytes } from "../http/body.js";
import { FrameStream, publicFrame } from "./frame-stream.js";

export interface ToolHandlerOptions {
  /**
   * A factory takes each caller's options. A tool that has been placed keeps its own. Built-in tools are refused, as
   * are components that import `transaction`. A call has its caller's deadline, or the tool's `timeoutMs` if that is
   * sooner.
   */
  readonly tools: readonly (Tool | { readonly [FACTORY]: FactorySpec })[];
  /** Decides on each request, before its body is read. Only `true` is a yes, and it vouches for the claim too. */
  readonly authorize: (request: Request, claim: ToolClaim) => boolean | PromiseLike<boolean>;
  /** The size of a request's body. 20 MiB by default, and 64 MiB at most. */
  readonly maxBodyBytes?: number | undefined;
}

const NAME = "createToolHandler";
const HEADERS = { "content-type": CONTENT_TYPE, "cache-control": "no-store, no-transform", "x-accel-buffering": "no" };

/** Makes a Fetch handler that runs these tools for `httpEnv`. It answers at whichever path it is mounted. */
export function createToolHandler(options: ToolHandlerOptions): (request: Request) => Promise<Response> {
  checkOptions(NAME, options, passedOn("tools", "authorize", "maxBodyBytes"), "invalid_definition");
  const { tools, authorize, maxBodyBytes = 20 * 1024 * 1024 } = options;
  if (typeof authorize !== "function") {
    throw badOption(NAME, "authorize must be a function that says whether a request may call these tools");
  }
  if (!Number.isInteger(maxBodyBytes) || maxBodyBytes < 1 || maxBodyBytes > MAX_FRAME_BYTES) {
    throw badOption(NAME, `maxBodyBytes must be a whole number from 1 to ${MAX_FRAME_BYTES}`);
  }
  const service = new ToolService(tools);

  return async (request) => {
    if (request.method !== "POST") return refuse(405, badRequest("it takes only POST"), { allow: "POST" });
    const claim = readClaim(request.headers.get(CLAIM_HEADER));
    // A request with no claim goes to `authorize` too, so that an unauthorized caller learns nothing but the 401.
    const verdict = await (async () => authorize(request, claim ?? { name: "" }))().catch(() => false);
    if (verdict !== true) {
      const error = environmentError("unauthorized", "The tool server refused the call. Check the credential.");
      return refuse(401, error, { "www-authenticate": "Bearer" });
    }
    if (!claim) return refuse(400, badRequest(`the ${CLAIM_HEADER} header is missing or malformed`));
    try {
      const frame = parseCallerFrame(await readBody(request, maxBodyBytes));
      if (!frame) return refuse(400, badRequest("it doesn't know that type of frame"));
      return await service.answer(frame, claim, request);
    } catch (error) {
      if (error instanceof ToolbayError) return refuse(error.code === "limit_exceeded" ? 413 : 400, error);
      return refuse(400, badRequest(error instanceof ProtocolError ? error.message : "its body can't be read"));
    }
  };
}

class ToolService {
  readonly #tools = new Map<string, (options: object) => LocalRunner>();
  /** The open calls, by an id that only their callers know. */
  readonly #channels = new Map<string, { readonly call: ServedCall; readonly claim: string }>();

  constructor(tools: ToolHandlerOptions["tools"]) {
    if (!Array.isArray(tools)) throw badOption(NAME, "tools must be an array");
    for (const entry of tools) {
      const spec = held<ToolSpec>(entry, TOOL);
      const name = (spec ?? held<FactorySpec>(entry, FACTORY))?.name;
      if (name === undefined) throw badOption(NAME, "tools must hold tools from tool(), defineTool() or bindTool()");
      refuseOverridden(spec ?? (held(entry, FACTORY) as DefinedFactory).definition, "served to another runtime");
      if (this.#tools.has(name)) throw badDefinition(name, "name", "another tool has it already.");
      this.#tools.set(name, runnerCache(entry));
    }
  }

  async answer(frame: CallerFrame, claim: ToolClaim, request: Request): Promise<Response> {
    if (frame.type === "cancel" || frame.type === "answer") {
      const channel = this.#channels.get(request.headers.get(CHANNEL_HEADER) ?? "");
      if (channel?.claim !== writeClaim(claim)) return refuse(404, badRequest("that call is not open here"));
      channel.call.receive(frame);
      return new Response(null, { status: 204 });
    }
    const stated = { ...(frame.type === "call" && frame.identity), name: frame.tool };
    if (writeClaim(stated) !== writeClaim(claim)) return refuse(400, badRequest("the frame is not what was claimed"));
    const open = this.#tools.get(frame.tool);
    if (!open) {
      const problem = `The tool server has no tool named ${JSON.stringify(frame.tool.slice(0, 128))}.`;
      return refuse(404, environmentError("placement", problem));
    }
    const runner = open(frame.options);
    if (frame.type === "call") return this.#stream(frame, runner, writeClaim(claim), request.signal);
    return reply(200, await runner.ready().then(() => ({ type: "finish" }) as const, refusal));
  }

  #stream(frame: CallFrame, runner: LocalRunner, claim: string, disconnected: AbortSignal): Response {
    const cancel = (): void => call.receive({ type: "cancel", reason: "cancelled" });
    const stream = new FrameStream(cancel);
    const call = new ServedCall(frame, (sent) => stream.send(sent));
    const channel = randomUUID();
    this.#channels.set(channel, { call, claim });
    disconnected.addEventListener("abort", cancel);
    if (disconnected.aborted) cancel();
    void call.ended.then(() => {
      disconnected.removeEventListener("abort", cancel);
      this.#channels.delete(channel);
      stream.end();
    });
    void call.run(() => runner);
    return new Response(stream.body, { headers: { ...HEADERS, [CHANNEL_HEADER]: channel } });
  }
}

async function readBody(request: Request, limit: number): Promise<string> {
  const bytes = await readBytes(request, limit);
  if (!bytes) throw new ToolbayError("limit_exceeded", `The call is over the tool server's maxBodyBytes, ${limit}.`);
  const text = decodeUtf8(bytes);
  if (text === undefined) throw new ProtocolError("its body is not UTF-8");
  return text;
}

function badRequest(problem: string): ToolbayError {
  return environmentError("protocol", `The tool server refused the request: ${problem}.`);
}

function refuse(status: number, error: ToolbayError, headers?: Record<string, string>): Response {
  return reply(status, refusal(error), headers);
}

function reply(status: number, frame: RunnerFrame, headers?: Record<string, string>): Response {
  return new Response(encodeFrame(publicFrame(frame)), { status, headers: { ...HEADERS, ...headers } });
}
