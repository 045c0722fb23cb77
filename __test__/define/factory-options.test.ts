import { type } from "arktype";
import { component, defineSkill, hostEnv, httpEnv, loadComponent, nodeEnv, pythonEnv, ToolError, tool } from "toolbay";
import { scriptedModel } from "toolbay/testing";
import * as v from "valibot";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import * as zm from "zod/mini";
import { z as z3 } from "zod3";
import { open } from "../support/runtime.js";

const factoryOf = (options: object) =>
  tool({ name: "t", options, execute: (_, ctx) => ctx.options }) as unknown as (options: object) => never;

describe("an asynchronous options schema", () => {
  type Check = (value: unknown) => never;

  // Vitest fails the run for an unhandled rejection.
  test.each<(check: Check) => object>([
    (check) => z3.object({ n: z3.number().refine(check) }),
    (check) => z3.object({ n: z3.number() }).superRefine(check),
    (check) => z3.object({ n: z3.number().transform(check) }),
    (check) => z3.object({ n: z3.preprocess(check, z3.number()).catch(1) }),
    (check) => z3.object({ n: z3.lazy(() => z3.union([z3.string(), z3.number().refine(check)])) }),
    (check) => z.object({ n: z.number().refine(check) }),
    (check) => z.object({ n: z.number().superRefine(check).superRefine(check) }),
    (check) => z.object({ n: z.lazy(() => z.number().transform(check)) }),
    (check) => zm.object({ n: zm.number().check(zm.refine(check)) }),
    (check) => v.objectAsync({ n: v.pipeAsync(v.number(), v.checkAsync(check)) }),
    (check) => v.object({ n: v.pipe(v.number(), v.check(check)) }),
    (check) => v.object({ n: v.pipe(v.number(), v.transform(check)) }),
    (check) => type({ n: type("number").narrow(check) }),
    (check) => type({ n: type("number").pipe(check) }),
  ])("is refused, and leaves no rejection unhandled: %#", async (schemaWith) => {
    const [passes, rejects] = [async () => true, async () => Promise.reject(new Error("the lookup failed"))];
    for (const check of [passes, rejects]) {
      expect(() => factoryOf(schemaWith(check as never))({ n: 1 })).toThrow(
        expect.objectContaining({ code: "invalid_definition", message: expect.stringContaining("synchronous") }),
      );
    }
    await new Promise(setImmediate);
  });

  test("is left as it was, for its other users", async () => {
    const schema = z3.object({ n: z3.number().refine(async (n) => n > 0) });
    expect(() => factoryOf(schema)({ n: 1 })).toThrow(/synchronous/);
    expect(await schema.parseAsync({ n: 1 })).toEqual({ n: 1 });
  });
});

describe("an unknown key", () => {
  test.each([
    z.object({ region: z.string().optional() }),
    z.object({ region: z.string().optional() }).transform(({ region }) => ({ area: region })),
    zm.object({ region: zm.optional(zm.string()) }),
    z3.object({ region: z3.string().optional() }).refine(() => true),
    v.object({ region: v.optional(v.string()) }),
    type({ "region?": "string" }),
    { type: "object", properties: { region: { type: "string" } } },
  ])("of a factory's options is refused: %#", (schema) => {
    const factory = factoryOf(schema);
    expect(() => factory({ region: "eu" })).not.toThrow();
    expect(() => factory({ regoin: "eu" })).toThrow(/regoin\. Did you mean region\?/);
    expect(() => factory({ envs: hostEnv() })).toThrow(/Did you mean env\?/);
  });

  test.each([
    z.looseObject({}),
    z3.object({}).passthrough(),
    v.looseObject({}),
    type({ "[string]": "number" }),
    { type: "object", properties: {}, additionalProperties: true },
    { type: "object" },
  ])("is kept by a schema that takes others: %#", async (schema) => {
    expect((await open({ tools: [factoryOf(schema)({ other: 1 })] }).call({ name: "t" })).value).toEqual({ other: 1 });
  });

  const asking = (step: object) => scriptedModel([step]).doGenerate({ prompt: [] });

  test.each<[() => unknown, string]>([
    [() => nodeEnv({ workspace: ".", maxProcess: 1 } as never), "Did you mean maxProcesses?"],
    [() => pythonEnv({ workspace: ".", pyton: "python" } as never), "Did you mean python?"],
    [() => httpEnv({ url: "http://127.0.0.1", credentials: "a" } as never), "Did you mean credential?"],
    [() => (hostEnv as (options: object) => unknown)({ workspace: "." }), "It takes none."],
    [() => component("a.wasm", { sha: "a" } as never), "Did you mean sha256?"],
    [() => loadComponent("a.wasm", { needApproval: true } as never), "Did you mean needsApproval?"],
    [() => defineSkill({ name: "s", tools: ["t"] }), "Did you mean toolNames?"],
    [() => ToolError.failed("No.", { retriable: true } as never), "Did you mean retryable?"],
    [() => asking({ calls: [{ name: "t", input: {} }] }), "Did you mean arguments?"],
    [() => asking({ usage: { input: 1 } }), "Did you mean inputTokens?"],
  ])("is refused, with the nearest: %#", async (use, words) => {
    await expect(async () => use()).rejects.toThrow(words);
  });

  test("of what a handler gives its context is refused", async () => {
    const uses = {
      finish: tool({ name: "t", run: (_, ctx) => ctx.finish(1, { contents: "One." } as never) }),
      emitResult: tool({ name: "t", run: (_, ctx) => ctx.emitResult(1, { text: "One." } as never) }),
      model: tool({ name: "t", run: (_, ctx) => ctx.model({ messages: [], maxTokens: 1 } as never) }),
    };
    const wrapper = { name: "wrapper", open: hostEnv().open };
    for (const [method, use] of Object.entries(uses)) {
      for (const placed of [use(), use({ env: wrapper })]) {
        const { error } = await open({ tools: [placed] }).call({ name: "t" });
        expect(error?.message).toContain(`ctx.${method} has no option`);
      }
    }
  });
});
