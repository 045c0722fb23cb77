// What TypeScript must know for itself, held to what the core decides.

import { inspect } from "node:util";
import { defineTool } from "toolbay";
import { expect, test } from "vitest";
import { held, TOOL } from "../../js/define/brand.js";
import { internalsOf } from "../../js/runtime/internals.js";
import { STATUSES } from "../../js/server/calls/records.js";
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

test("the depth that the agent loop and remote runners allow is the core's most", () => {
  expect([500, 501].map((depth) => accepts(() => open({ limits: { depth } })))).toEqual([true, false]);
});
