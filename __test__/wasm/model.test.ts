import { loadComponent, type RuntimeOptions, wasmEnv } from "toolbay";
import { brainEnv } from "toolbay/compat";
import { type Script, scriptedModel } from "toolbay/testing";
import { expect, test } from "vitest";
import { latch, never } from "../support/runtime.js";
import { CLERK, runtimeWith, type Step } from "../support/wasm.js";

const usage = { inputTokens: 3, outputTokens: 2 };

async function clerk(script: Script, options: RuntimeOptions = {}, env = wasmEnv({ model: true })) {
  const model = scriptedModel(script);
  const runtime = runtimeWith({ ...options, model, tools: [(await loadComponent(CLERK))({ env })] });
  const call = (steps: Step[], signal?: AbortSignal) =>
    runtime.call({ name: "clerk", arguments: { steps } }, { signal });
  return { call, requests: model.requests };
}

test("a guest asks the runtime's model, and its call counts the tokens", async () => {
  const { call, requests } = await clerk(({ prompt }) => ({ text: prompt.toUpperCase(), usage }));
  const request = { system: "Shout.", messages: [{ role: "user", content: "zoë" }] };
  const result = await call([
    { op: "ask", prompt: "hello" },
    { op: "model", request },
  ]);
  expect(result.value).toEqual([
    ["HELLO", 3, 2, 5],
    ["ZOË", 3, 2, 5],
  ]);
  expect(requests.map(({ system }) => system)).toEqual([undefined, "Shout."]);
  expect(result.usage).toEqual({ inputTokens: 6, outputTokens: 4, totalTokens: 10 });
});

test.each([
  ["wasmEnv()", wasmEnv(), false],
  ["brainEnv({ model: false })", brainEnv({ model: false }), false],
  ["brainEnv({ name })", brainEnv({ name: "brain" }), true],
])("under %s, whether a guest reaches the model is as granted", async (_, env, isGranted) => {
  const { call, requests } = await clerk(["Hi."], {}, env);
  const { error } = await call([{ op: "ask", prompt: "hello" }]);
  const refusal = { code: "unsupported", message: expect.stringContaining("wasmEnv({ model: true })") };
  expect({ error, asked: requests.length }).toMatchObject(
    isGranted ? { error: undefined, asked: 1 } : { error: refusal, asked: 0 },
  );
});

test("a guest's secret is masked in what it asks", async () => {
  const { call, requests } = await clerk(["Hi."], {}, wasmEnv({ model: true, secrets: { KEY: "opensesame-0123" } }));
  await call([{ op: "ask", prompt: "Is opensesame-0123 good?" }]);
  expect(requests).toMatchObject([{ prompt: "Is [secret] good?" }]);
});

test("a request in Brain's form is answered in it too, and is offered no tools", async () => {
  const { call, requests } = await clerk([{ text: "Hi.", usage }]);
  const messages = [{ role: "user", content: [{ type: "text", text: "Hello" }] }];
  const json = JSON.stringify({ system: "Greet.", messages, tools: ["clerk"], max_output_tokens: 50 });
  expect((await call([{ op: "rawModel", json }])).value).toMatchObject([
    {
      message: { role: "assistant", content: [{ type: "text", text: "Hi." }] },
      stop_reason: "unknown",
      usage: { input_tokens: 3, output_tokens: 2 },
    },
  ]);
  expect(requests).toMatchObject([{ system: "Greet.", prompt: "Hello", tools: [] }]);
});

test.each([
  "not JSON",
  '{"messages":[]}',
  '{"messages":[{"role":"user","content":[{"type":"image","image":"http://127.0.0.1:9/a.png"}]}]}',
])("%s never reaches the model", async (json) => {
  const { call, requests } = await clerk([]);
  expect([(await call([{ op: "rawModel", json }])).error?.code, requests]).toEqual(["invalid_argument", []]);
});

test("the model's failure, and one request too many, are errors that the guest sees", async () => {
  const { call, requests } = await clerk([new Error("Overloaded."), "1", "2"], { limits: { modelCalls: 2 } });
  const ask = { op: "ask", prompt: "Again" };
  expect((await call([ask])).error).toMatchObject({ code: "model_error", message: expect.stringContaining("Overl") });
  expect([(await call([ask, ask, ask])).error?.code, requests.length]).toEqual(["limit_exceeded", 3]);
});

test("cancelling a guest that waits for the model aborts the request", async () => {
  const [stop, aborted] = [new AbortController(), latch()];
  const { call } = await clerk(({ signal }) => {
    signal?.addEventListener("abort", () => aborted.release());
    stop.abort();
    return never();
  });
  expect((await call([{ op: "ask", prompt: "Think" }], stop.signal)).status).toBe("cancelled");
  await aborted;
});
