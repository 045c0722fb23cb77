import { context, SpanStatusCode, trace } from "@opentelemetry/api";
import { InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { defineTool, type RuntimeOptions, tool } from "toolbay";
import { afterAll, beforeEach, expect, test, vi } from "vitest";
import { latch, open } from "../support/runtime.js";

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const tracer = trace.getTracer("app");
const spans = () => exporter.getFinishedSpans();
beforeEach(() => exporter.reset());
afterAll(() => [trace, context].map((api) => api.disable()));

const input = { type: "object", properties: { card: { type: "string" } } } as const;
const charge = async () => {
  await Promise.resolve();
  tracer.startSpan("query").end();
  return "charged";
};
const start = (options: RuntimeOptions = {}) =>
  open({
    ...options,
    tools: [
      defineTool({ name: "charge", input, execute: charge }),
      defineTool({ name: "refund", input, needsApproval: true, execute: charge }),
      defineTool({ name: "decline", input, execute: ({ card }) => Promise.reject(new Error(`Bad card ${card}`)) }),
      ...(options.tools ?? []),
    ],
  });
const secret = { card: "4242-secret" };

test("a call is a span between its caller's and its handler's, with no arguments in it", async () => {
  const runtime = start();
  const result = await tracer.startActiveSpan("request", (span) =>
    runtime.call({ name: "charge", arguments: secret, callId: "c1" }, { sessionId: "s" }).finally(() => span.end()),
  );
  const [query, call, request] = spans();
  expect(call?.name).toBe("execute_tool charge");
  expect(call?.attributes).toEqual({
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "charge",
    "gen_ai.tool.type": "function",
    "gen_ai.tool.call.id": "c1",
    "gen_ai.conversation.id": "s",
    "toolbay.call.id": result.id,
    "toolbay.call.status": "ok",
  });
  expect([query, call].map((span) => span?.parentSpanContext?.spanId)).toEqual(
    [call, request].map((span) => span?.spanContext().spanId),
  );
});

test("a failure has its code, and none of its wording", async () => {
  await start().call({ name: "decline", arguments: secret });
  const [{ status, attributes, events }] = spans() as [ReturnType<typeof spans>[number]];
  expect([status.code, attributes["error.type"]]).toEqual([SpanStatusCode.ERROR, "tool_error"]);
  expect(JSON.stringify([status, attributes, events])).not.toContain("secret");
});

test("recordContent adds the arguments and the result, and false turns spans off", async () => {
  await start({ telemetry: false }).call({ name: "decline", arguments: secret });
  expect(spans()).toEqual([]);
  await start({ telemetry: { recordContent: true } }).call({ name: "charge", arguments: secret });
  expect(spans()[1]?.attributes).toMatchObject({
    "gen_ai.tool.call.arguments": JSON.stringify(secret),
    "gen_ai.tool.call.result": "charged",
  });
});

test("turns, steps, a resumed call and one in the background each have theirs", async () => {
  const done = latch();
  const later = tool({ name: "later", run: (_, { finish }) => void done.then(() => finish(1)) });
  const runtime = start({ tools: [later] });
  const call = (name: string) => ({ id: name, type: "function" as const, function: { name, arguments: "{}" } });
  const { results } = await runtime
    .provider("openai-chat")
    .respond({ role: "assistant", tool_calls: [call("refund"), call("nope")] });
  const id = results[0]?.id as string;
  await runtime.approvals.approve(id, { resume: true });
  await runtime.resume(id);
  await runtime.get(id);
  await runtime.transaction((tx) => tx.call({ name: "charge" }));
  await runtime.call({ name: "later" });
  done.release();
  const ours = () => spans().filter((span) => span.name !== "query");
  await vi.waitFor(() =>
    expect(
      ours().map(({ attributes }) => `${attributes["gen_ai.tool.name"]} ${attributes["toolbay.call.status"]}`),
    ).toEqual(["refund pending", "nope error", "refund ok", "charge ok", "later ok"]),
  );
});

test("a script's calls are its child spans, and so are those after an approval", async () => {
  const runtime = start({ scripts: true });
  const code = "await tools.charge({}); await tools.refund({}); await tools.charge({})";
  const { waitingFor: [refund = ""] = [] } = await runtime.call({ name: "run_script", arguments: { code } });
  await runtime.approvals.approve(refund, { resume: true });
  const named = (name: string) => spans().filter((span) => span.name === `execute_tool ${name}`);
  const scripts = named("run_script");
  expect(scripts.map(({ attributes }) => attributes["toolbay.call.status"])).toEqual(["pending", "ok"]);
  expect(named("charge").map((span) => span.parentSpanContext?.spanId)).toEqual(
    scripts.map((span) => span.spanContext().spanId),
  );
});
