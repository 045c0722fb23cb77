import { type Environment, hostEnv, httpEnv, nodeEnv, pythonEnv, tool, wasmEnv } from "toolbay";
import { createToolHandler } from "toolbay/server";
import { expectTypeOf, test } from "vitest";
import { z } from "zod";

const search = tool({ name: "search", options: z.object({ region: z.string() }), execute: () => 1 });

test("every environment has one type, which a plain object can have", () => {
  const all = [hostEnv(), wasmEnv(), nodeEnv({ workspace: "." }), pythonEnv({ workspace: "." }), httpEnv({ url: "" })];
  expectTypeOf(all).toEqualTypeOf<Environment[]>();
  search({
    region: "eu",
    env: {
      name: "own",
      open: ({ name }) => ({ run: ({ input }, ctx) => ctx.finish([name, input, ctx.options.region]) }),
    },
  });
  // @ts-expect-error an environment must open tools
  search({ region: "eu", env: { name: "own" } });
});

test("a handler takes factories that need options, and must be told who may call", () => {
  const handler = createToolHandler({ tools: [search], authorize: (_, claim) => claim.tenantId === "acme" });
  expectTypeOf(handler).toEqualTypeOf<(request: Request) => Promise<Response>>();
  // @ts-expect-error authorize is missing
  createToolHandler({ tools: [search] });
});
