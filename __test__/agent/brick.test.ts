import { join } from "node:path";
import { type Context, defineTool, type ToolCall, tool } from "toolbay";
import { Brick, type BrickOptions, type Program, Structure } from "toolbay/agent";
import type { ScriptedRequest } from "toolbay/testing";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { add, calling, fetchPage, refunds, scripted, stalling, whoami } from "../support/agent.js";
import { collect, latch, never, open, scratchFolder } from "../support/runtime.js";

type Method = (this: Brick, input: never, context: Context) => unknown;
const program = (name: string, ...methods: Method[]) =>
  ({ name, steps: [{ actions: methods.map((method) => ({ method })) }] }) as Program<Brick>;
const offered = ({ tools }: ScriptedRequest) => tools.map(({ name }) => name).filter((name) => name !== "read_result");
const asking: Method = async function () {
  return (await this.ai.ask("Go.")).text;
};

describe("brick.run", () => {
  test("validates the input, and gives each action the result of the one before", async () => {
    const seen: unknown[] = [];
    const brick = new Brick({ name: "sums" }).program({
      name: "calculate",
      description: "Adds, then doubles.",
      input: z.object({ x: z.number(), y: z.number().default(2) }),
      steps: [
        { name: "add", actions: [{ method: ({ x, y }) => x + y }, { method: async (sum: number) => sum * 2 }] },
        {
          actions: [
            {
              method(doubled, context) {
                seen.push(this, context.brick, context.tenantId);
                return { doubled };
              },
            },
          ],
        },
      ],
    });
    expect(await brick.run("calculate", { x: "1" }, { tenantId: "acme" })).toEqual({ doubled: 6 });
    expect(seen.map((item) => (item === brick ? "the brick" : item))).toEqual(["the brick", "the brick", "acme"]);
    await expect(brick.run("calculate", { x: "one" })).rejects.toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining("x: expected a number"),
    });
    await expect(brick.run("calculat")).rejects.toThrow(/programs are: calculate/);
    expect(seen).toHaveLength(3);
  });

  test("takes anything without a schema, and gives values back as they are", async () => {
    const brick = new Brick().program(program("same", (input) => input));
    const cyclic: Record<string, unknown> = {};
    cyclic.self = cyclic;
    const values = [
      21,
      "{}",
      "",
      null,
      5n,
      Number.NaN,
      new Map([[1, 2]]),
      new Date(0),
      { at: new Date(0) },
      cyclic,
      () => {},
    ];
    for (const value of [...values, { status: "cancelled" }, "x".repeat(200_000)]) {
      expect(await brick.run("same", value)).toBe(value);
    }
    expect(await brick.run("same")).toEqual({});
  });

  test("takes a schema of a string or a date", async () => {
    const brick = new Brick()
      .program({ ...program("shout", (text: string) => text.toUpperCase()), input: z.string() })
      .program({
        ...program("year", ({ at }: { at: Date }) => at.getUTCFullYear()),
        input: z.object({ at: z.date() }),
      });
    expect([await brick.run("shout", '{"a'), await brick.run("year", { at: new Date(0) })]).toEqual(['{"A', 1970]);
  });

  test.each([[new RangeError("Out.")], ["text"], [undefined]])("throws what an action threw: %o", async (thrown) => {
    let later = 0;
    const brick = new Brick().program(
      program(
        "fail",
        () => Promise.reject(thrown),
        () => ++later,
      ),
    );
    await expect(brick.run("fail")).rejects.toBe(thrown);
    expect(later).toBe(0);
  });

  test("starts no further action once it is cancelled or late", async () => {
    const [controller, resumed] = [new AbortController(), latch()];
    let later = 0;
    const brick = new Brick()
      .program(
        program(
          "stop",
          stalling(() => controller.abort(), resumed),
          () => ++later,
        ),
      )
      .program({ ...program("hang", never), timeoutMs: 20 });
    await expect(brick.run("stop", {}, { signal: controller.signal })).rejects.toMatchObject({ code: "cancelled" });
    resumed.release();
    await expect(brick.run("hang")).rejects.toMatchObject({ code: "timeout" });
    expect(later).toBe(0);
  });

  test("never runs a program that needs approval without a yes", async () => {
    const paid: unknown[] = [];
    const payer = (options?: BrickOptions) =>
      new Brick(options).program({ ...program("pay", (input) => paid.push(input)), needsApproval: true });
    const brick = payer();
    const error = await brick.run<never>("pay", { cents: 1 }).catch((thrown) => thrown);
    expect([error.code, paid]).toEqual(["approval_required", []]);
    await brick.runtime.approvals.approve(error.details.id, { resume: true });

    await expect(payer({ runtime: open({ onApproval: () => false }) }).run("pay")).rejects.toMatchObject({
      code: "denied",
    });
    const { agent } = scripted([], { onApproval: () => ({ edit: { cents: 2 } }) });
    await payer({ intelligence: agent }).run("pay", { cents: 900 });
    expect(paid).toEqual([{ cents: 1 }, { cents: 2 }]);
  });

  test.each([
    [{ name: "a" }, /steps/],
    [{ name: "a", steps: [] }, /no action/],
    [{ name: "a", steps: [{ actions: [{}] }] }, /steps\[0\]\.actions\[0\]\.method/],
    [{ ...program("a", () => 1), needApproval: true }, /needApproval/],
    [program("has space", () => 1), /name/],
    [program("taken", () => 1), /duplicate/],
  ])("refuses the program %o", (definition, message) => {
    expect(() => new Brick().program(program("taken", () => 1)).program(definition as never)).toThrow(message);
  });
});

describe("a brick's tools", () => {
  test("are its programs, which run in any runtime", async () => {
    const brick = new Brick({ name: "b" })
      .program(
        program("name", function () {
          return this.name;
        }),
      )
      .program({ ...program("gated", () => 1), needsApproval: true })
      .use([add]);
    const runtime = open({ tools: brick.tools() });
    expect(runtime.tools.list().map(({ name }) => name)).toEqual(["name", "gated"]);
    expect((await runtime.call({ name: "name" })).value).toBe("b");
    expect((await runtime.call({ name: "gated" })).status).toBe("pending");
  });

  test("an attached tool has the brick in its context, and can be attached to another", async () => {
    const owner = tool({
      name: "owner",
      run: async (_, ctx) => ctx.finish(await ctx.brick?.run(`${ctx.brick.name}_id`)),
    });
    const { agent } = scripted(({ results }) => results[0]?.content ?? calling("owner"));
    const bricks = ["a", "b"].map((name) =>
      new Brick({ name, intelligence: agent })
        .program(program(`${name}_id`, () => name))
        .use([owner])
        .use([owner]),
    );
    new Structure({ bricks });
    expect(await Promise.all(bricks.map(async (brick) => (await brick.ai.ask("Whose?")).text))).toEqual(["a", "b"]);
    const alone = await open({ tools: [owner] }).call({ name: "owner" });
    expect([alone.status, alone.value]).toEqual(["ok", undefined]);
  });
});

describe("brick.ai", () => {
  test("says what to do when there is no intelligence", async () => {
    await expect(new Brick().ai.ask("Hi.")).rejects.toThrow(/new Agent/);
    await expect(collect(new Brick().ai.stream("Hi."))).rejects.toThrow(/new Agent/);
  });

  test("leaves out the running program, and only in its own run", async () => {
    const all = latch();
    const { agent, model } = scripted(async (request) => {
      if (model.requests.length === 3) all.release();
      await all;
      return offered(request).join();
    });
    const brick = new Brick({ intelligence: agent })
      .program(program("a", asking))
      .program(program("b", asking))
      .use([add]);
    new Structure().add(brick, new Brick().program(program("c", () => 1)).use([whoami]));
    const outside = brick.ai.stream("Go.").result.then(({ text }) => text);
    expect(await Promise.all([brick.run("a"), brick.run("b"), outside])).toEqual(["add,b,c", "add,a,c", "add,a,b,c"]);
  });

  test("leaves out every program on the way down, across bricks", async () => {
    const { agent, model } = scripted((request) => {
      const [next] = offered(request);
      return request.results[0]?.content ?? (next ? calling(next) : "The bottom.");
    });
    const bricks = ["a", "b", "c"].map((name) => new Brick({ intelligence: agent }).program(program(name, asking)));
    new Structure({ bricks });
    expect(await bricks[0]?.run("a")).toBe("The bottom.");
    expect(model.requests.map(offered)).toEqual([["b", "c"], ["c"], [], ["c"], ["b", "c"]]);
  });

  test("keeps the running program from the model even if the agent has it too", async () => {
    const { agent, model } = scripted([calling("a"), ({ results }) => `${results[0]?.isError}`], { tools: [add] });
    const brick = new Brick({ intelligence: agent }).program(program("a", asking));
    for (const own of brick.tools()) agent.runtime.tools.register(own);
    expect(await brick.run("a")).toBe("true");
    expect(model.requests.map(offered)).toEqual([["add"], ["add"]]);
  });

  test("asks as the program's caller, under its hook and its signal", async () => {
    const controller = new AbortController();
    const stop = stalling(() => controller.abort());
    const { agent, model } = scripted([calling("whoami"), ({ results }) => results[0]?.content ?? "", stop]);
    const brick = new Brick({ intelligence: agent }).program(program("a", asking)).use([whoami]);
    const hooked: string[] = [];
    const identity = { tenantId: "acme", userId: "ann", sessionId: "s" };
    const onToolCall = ({ name }: ToolCall) => void hooked.push(name);
    expect(JSON.parse(await brick.run("a", {}, { ...identity, onToolCall }))).toMatchObject(identity);
    expect(hooked).toEqual(["a", "whoami"]);
    await expect(brick.run("a", {}, { signal: controller.signal })).rejects.toMatchObject({ code: "cancelled" });
    await expect.poll(() => model.requests[2]?.signal?.aborted).toBe(true);
  });

  test("carries outside data's mark down to a program's ask, and up from it", async () => {
    const report = ({ results }: ScriptedRequest) => results[0]?.content ?? "";
    const down = [calling("fetch_page"), calling("a"), calling("whoami"), report, report];
    const up = [calling("a"), calling("fetch_page"), "Read.", calling("whoami"), report];
    const { agent } = scripted([...down, ...up]);
    const brick = new Brick({ intelligence: agent }).program(program("a", asking)).use([whoami, fetchPage]);
    expect(JSON.parse((await brick.ai.ask("Down.")).text).trust).toBe("untrusted");
    expect(JSON.parse((await brick.ai.ask("Up.")).text).trust).toBe("untrusted");
  });
});

describe("a structure", () => {
  test("gives all its programs as tools, and refuses two of one name", () => {
    const [a, b] = ["a", "b"].map((name) => new Brick({ name }).program(program(name, () => 1))) as [Brick, Brick];
    const structure = new Structure({ name: "s" }).add(a, b, a);
    expect([structure.tools().map(({ name }) => name), structure.bricks, a.structure]).toEqual([
      ["a", "b"],
      [a, b],
      structure,
    ]);
    expect(() => b.program(program("a", () => 1))).toThrow(/brick "a" already has it/);
    expect(() => b.use([defineTool({ name: "a", execute() {} })])).toThrow(/duplicate/);
    expect(() => structure.add(new Brick().program(program("b", () => 1)))).toThrow(/duplicate/);
    expect(() => new Structure().add(a)).toThrow(/in structure "s"/);
    expect([structure.remove(a).bricks, a.structure]).toEqual([[b], undefined]);
  });
});

describe("after a restart", () => {
  test("a parked program runs once it is approved", async () => {
    const store = join(scratchFolder(), "calls.db");
    let runs = 0;
    const start = () =>
      new Brick({ runtime: open({ store }) }).program({ ...program("pay", () => ++runs), needsApproval: true });
    const { details } = (await start()
      .run("pay")
      .catch((error) => error)) as { details: { id: string } };
    const brick = start();
    await expect(brick.resume(details.id)).rejects.toMatchObject({ code: "approval_required" });
    await brick.runtime.approvals.approve(details.id);
    expect([await brick.resume(details.id), await start().resume(details.id), runs]).toEqual([1, 1, 1]);
  });

  test("a paused ask goes on with the brick's tools, from the JSON of its state", async () => {
    const options = { store: join(scratchFolder(), "calls.db"), approval: "pause" };
    const { refund, paid } = refunds();
    const first = new Brick({ intelligence: scripted([calling("refund", { cents: 5 })], options).agent });
    const { calls, state } = await first.use([refund]).ai.ask("Refund me.");
    const second = new Brick({ intelligence: scripted(["Done."], options).agent }).use([refund]);
    await second.runtime.approvals.approve(calls[0]?.id as string);
    expect([(await second.ai.resume(JSON.stringify(state))).text, paid]).toEqual(["Done.", [5]]);
    await expect(second.ai.resume("{")).rejects.toMatchObject({ code: "invalid_argument" });
  });
});

describe("a hook", () => {
  const answering = (action: string | undefined) => (call: ToolCall) =>
    (call.name === "add" && action ? { action } : undefined) as never;
  const adding = (onToolCall: (call: ToolCall) => never) =>
    new Brick({ intelligence: scripted([calling("add", { a: 1, b: 2 }), "Done."]).agent }).use([add]).program(
      program("sum", async function () {
        return (await this.ai.ask("Go.", { onToolCall })).calls[0]?.status;
      }),
    );

  test.each([
    ["deny", "run", "denied"],
    ["defer", undefined, "pending"],
    ["defer", "deny", "denied"],
    ["run", "defer", "pending"],
    ["maybe", "run", "error"],
    [undefined, "run", "ok"],
  ])("of a run that says %s, with one of its ask that says %s, gives %s", async (outer, own, status) => {
    expect(await adding(answering(own)).run("sum", {}, { onToolCall: answering(outer) })).toBe(status);
  });

  test("adds to a run's just as a call's adds to the runtime's, whatever the two answer", async () => {
    const verdicts = ["run", "defer", "deny", "maybe"].map((action) => ({ action }));
    const answers = [undefined, null, "deny", { action: "run", reason: 7 }, ...verdicts];
    const saying = (answer: unknown) => (call: ToolCall) => (call.name === "add" ? answer : undefined) as never;
    for (const [outer, own] of answers.flatMap((first) => answers.map((second) => [first, second]))) {
      const runtime = open({ tools: [add], onToolCall: saying(outer) });
      const { status } = await runtime.call({ name: "add", arguments: { a: 1, b: 2 } }, { onToolCall: saying(own) });
      const nested = await adding(saying(own)).run("sum", {}, { onToolCall: saying(outer) });
      expect(nested, JSON.stringify([outer, own])).toBe(status);
    }
  });

  test("of any ask sees the calls that its programs lead to", async () => {
    const { agent } = scripted([calling("sum"), "Done."], { tools: adding(answering(undefined)).tools() });
    expect((await agent.ask("Go.", { onToolCall: answering("deny") })).calls[0]?.value).toBe("denied");
  });
});

test("a program that runs itself without end is stopped", async () => {
  const brick = new Brick().program(
    program("again", function () {
      return this.run("again");
    }),
  );
  await expect(brick.run("again")).rejects.toMatchObject({ code: "limit_exceeded" });
});

test("a program's ctx.model is its intelligence's, where the runtime has no model", async () => {
  const brick = new Brick({ intelligence: scripted(["Short."], { runtime: open() }).agent }).program(
    program("shorten", (_, { model }) => model({ messages: [{ role: "user", content: "Long." }] })),
  );
  expect(await brick.run("shorten")).toMatchObject({ text: "Short." });
});
