// What TypeScript must know for itself, held to what the core decides.

import { inspect } from "node:util";
import { defineTool, httpEnv, tool } from "toolbay";
import { createToolHandler } from "toolbay/server";
import { describe, expect, test } from "vitest";
import { held, TOOL } from "../../js/define/brand.js";
import { internalsOf } from "../../js/runtime/internals.js";
import { STATUSES } from "../../js/runtime/status.js";
import { scripted } from "../support/agent.js";
import { serve } from "../support/environments.js";
import { open } from "../support/runtime.js";

function accepts(work: () => unknown): boolean {
  try {
    work();
    return true;
  } catch (error) {
    expect(error).toMatchObject({ code: "invalid_definition" });
    return false;
  }
}

test("a tool's name is good to defineTool just when it is to the core", () => {
  const named = (name: string) => defineTool({ name, execute() {} });
  const characters = Array.from({ length: 256 }, (_, code) => `a${String.fromCharCode(code)}`);
  const [spec, runtime] = [held<object>(named("t"), TOOL), open({})];
  for (const name of ["", "1", "x".repeat(128), "x".repeat(129), ...characters]) {
    const unchecked = { name, [TOOL]: { ...spec, name } };
    const inCore = accepts(() => runtime.tools.register(unchecked as never));
    expect(
      accepts(() => named(name)),
      JSON.stringify(name),
    ).toBe(inCore);
  }
});

test("so are its limits", () => {
  const [spec, runtime] = [held<object>(defineTool({ name: "t", execute() {} }), TOOL), open({})];
  const fields = [-1, 0, 1, Infinity].flatMap((limit) => [
    { timeoutMs: limit },
    ...["inlineBytes", "spillBytes", "keepMs"].map((field) => ({ results: { [field]: limit } })),
  ]);
  for (const [at, given] of fields.entries()) {
    const name = `t${at}`;
    const inCore = accepts(() => runtime.tools.register({ name, [TOOL]: { ...spec, name, ...given } } as never));
    expect(
      accepts(() => defineTool({ name, ...given, execute() {} })),
      inspect(given),
    ).toBe(inCore);
  }
});

test("the statuses that the CLI and the OpenAPI document list are the core's", async () => {
  const refusal = await internalsOf(open({})).calls.records({ status: "none" }).catch(String);
  const listed = String(refusal)
    .split("expected")[1]
    ?.match(/(?<=`)\w+(?=`)/g);
  expect(listed?.toSorted()).toEqual(STATUSES.toSorted());
});

describe("arguments as deep as the core can allow", () => {
  const input = { type: "object", additionalProperties: true } as const;
  const nested = (depth: number) => `${'{"a":'.repeat(depth - 1)}{}${"}".repeat(depth - 1)}`;
  const depthOf = (value: { a?: object }): number => (value.a ? 1 + depthOf(value.a) : 1);
  const measure = tool({ name: "measure", input, execute: depthOf });

  function deepestAllowed(): number {
    let depth = 1;
    while (accepts(() => open({ limits: { depth: depth + 1 } }))) depth++;
    return depth;
  }

  test("stay in an agent's transcript, and deeper ones don't", async () => {
    const depth = deepestAllowed();
    const calls = [depth, depth + 1].map((levels) => ({ name: "measure", arguments: nested(levels) }));
    const { agent } = scripted([{ calls }, "Done."], { tools: [measure], limits: { depth } });
    const result = await agent.ask("Go.");
    expect(result.calls).toMatchObject([{ value: depth }, { error: { code: "limit_exceeded" } }]);
    const written = result.messages[1]?.content as { input: object }[];
    expect(written.map((call) => depthOf(call.input))).toEqual([depth, 1]);
  });

  test("reach a remote tool whole", async () => {
    const depth = deepestAllowed();
    const { url } = await serve(createToolHandler({ tools: [measure], authorize: () => true }));
    const runtime = open({ tools: [measure({ env: httpEnv({ url }) })], limits: { depth } });
    const { value, error } = await runtime.call({ name: "measure", arguments: nested(depth) });
    expect(value ?? error).toBe(depth);
  });
});
