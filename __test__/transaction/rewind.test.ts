// biome-ignore-all lint/suspicious/noTemplateCurlyInString: references are written this way
import { defineTool, ToolError, type Transaction } from "toolbay";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { bookingApp, fail } from "../support/booking.js";

describe("references", () => {
  const output = { customer: { id: 7, name: "Zoë" }, rows: [{ ok: true }], trap: "${steps.1.customer}", "a.b": null };
  const afterOneStep = async (options = {}) => {
    const made = bookingApp(options);
    const tx = await made.runtime.begin({ references: true });
    await tx.call(made.doing(() => output));
    return { ...made, tx };
  };

  test.each([
    ["${steps.1.customer.id}", 7],
    ["${steps.1.rows}", [{ ok: true }]],
    ["${steps.1.rows[0].ok}", true],
    ["${steps.1.rows.0}", { ok: true }],
    ['${steps.1["a.b"]}', null],
    ["${steps.1}", output],
    ["#${steps.1.customer.id} ${steps.1.customer.name} ${steps.1.rows}", '#7 Zoë [{"ok":true}]'],
    ["${steps.1.trap}", "${steps.1.customer}"],
    ["$${steps.1.customer.id} ${steps.1.customer.id}", "${steps.1.customer.id} 7"],
    ["${HOME} costs $$5", "${HOME} costs $$5"],
    ["`$${price}` ${steps.length} ${steps. ${steps.1.customer.id}", "`$${price}` ${steps.length} ${steps. 7"],
    ["$${steps.length}", "${steps.length}"],
  ])("%s", async (written, resolved) => {
    const { tx } = await afterOneStep();
    expect((await tx.call({ name: "echo", arguments: { deep: [written] } })).value).toEqual({ deep: [resolved] });
  });

  test.each([
    ["${steps.2.id}", "Only step 1 has finished"],
    ["${steps.0}", "Only step 1"],
    ["${steps.1st}", "Write it like"],
    ["${steps.1.customer.email}", '"email" is not among'],
    ["${steps.1.customer", "closing brace"],
  ])("%s is refused", async (written, message) => {
    const { tx } = await afterOneStep();
    const { error } = await tx.call({ name: "echo", arguments: { written } });
    expect(error).toMatchObject({ code: "invalid_input", message: expect.stringContaining(message) });
  });

  test("they are resolved before validation and approval, but not in an edit or outside a transaction", async () => {
    const shown: unknown[] = [];
    const input = z.object({ id: z.number(), note: z.string().optional() });
    const { tx, runtime } = await afterOneStep({
      tools: [defineTool({ name: "pay", input, needsApproval: true, execute: (given) => given })],
      onApproval: (call: { input: unknown }) => shown.push(call.input) && { edit: { id: 1, note: "${steps.1}" } },
    });
    const paid = await tx.call({ name: "pay", arguments: '{"id":"\\u0024{steps.1.customer.id}"}' });
    expect([shown, paid.value]).toEqual([[{ id: 7 }], { id: 1, note: "${steps.1}" }]);
    expect((await runtime.call({ name: "echo", arguments: { a: "$${steps.1}" } })).value).toEqual({ a: "$${steps.1}" });
  });

  test.each([
    [{}, {}, false],
    [{}, { references: true }, true],
    [{ references: true }, { references: false }, false],
    [{ onFailure: "rewind" as const }, {}, true],
    [{ onFailure: "rewind" as const }, { references: false }, false],
  ])("begun with %o, a step with %o resolves them: %s", async (begun, options, resolves) => {
    const texts = ["${steps.1}", "$${steps.1}"];
    const work = async (tx: Transaction) => {
      await tx.call({ name: "echo" });
      return (await tx.call({ name: "echo", arguments: { texts } }, options)).value;
    };
    const { runtime } = bookingApp();
    const expected = { texts: resolves ? [{}, "${steps.1}"] : texts };
    expect(await work(await runtime.begin(begun))).toEqual(expected);
    expect(await runtime.transaction(work, begun)).toEqual(expected);
  });

  test("what they bring in counts against limits.argumentBytes", async () => {
    const { tx } = await afterOneStep({ limits: { argumentBytes: 500 } });
    const { error } = await tx.call({ name: "echo", arguments: { all: "${steps.1}".repeat(20) } });
    expect(error?.code).toBe("limit_exceeded");
  });
});

describe('onFailure: "rewind"', () => {
  const noCustomer = fail('Key (customer_id)=(7) is not present in table "customers".');
  const begin = async () => {
    const made = bookingApp();
    const tx = await made.runtime.begin({ onFailure: "rewind" });
    /** Steps 1 to 4. Step 2 makes the customer, and step 3 passes its id on. */
    const catchUp = async () => {
      const steps = [
        made.booking("A"),
        made.booking("B", () => ({ id: 7 })),
        { name: "echo", arguments: { customer: 7 } },
        made.booking("D"),
      ];
      for (const step of steps.slice(tx.nextStep - 1)) await tx.call(step);
    };
    await catchUp();
    return { ...made, tx, catchUp };
  };

  test.each([
    ["by reference", "${steps.3.customer}", 3],
    ["by an equal output", 7, 2],
    ["or else back one step", 8, 4],
  ])("a hint's key leads to the step that produced the value: %s", async (_, customerId, nextStep) => {
    const { tx, doing, seats } = await begin();
    const result = await tx.call(doing(noCustomer, { customerId }));
    expect(result).toMatchObject({ step: 5, nextStep, hints: [expect.stringContaining("customer_id")] });
    expect(result.content).toContain(`Continue from step ${nextStep}.`);
    expect([...seats]).toEqual(nextStep === 2 ? ["A"] : ["A", "B"]);
  });

  test("with no producer it backs up one, then two, resets once and aborts", async () => {
    const { tx, doing, catchUp, seats } = await begin();
    const targets: number[] = [];
    while (tx.status === "open") {
      await catchUp();
      targets.push((await tx.call(doing(fail()))).nextStep);
    }
    expect([targets, tx.status, seats.size]).toEqual([[4, 3, 1, 1], "aborted", 0]);
  });

  test("jumps end with the replay budget", async () => {
    const { tx, doing, catchUp } = await begin();
    let jumps = -1;
    for (; tx.status === "open"; jumps++) {
      await catchUp();
      await tx.call(doing(noCustomer, { customer_id: 7 }));
    }
    // Each replays four of five steps, and 2·5·log2(5) is 24.
    expect(jumps).toBe(6);
  });

  test("bad arguments and retryable errors redo only their own step", async () => {
    const { tx, doing } = await begin();
    const busy = doing(() => Promise.reject(ToolError.failed("Busy.", { retryable: true })));
    for (let round = 0; round < 10; round++) {
      for (const call of [busy, { name: "echo", arguments: "[" }, { name: "ecko" }]) {
        expect(await tx.call(call)).toMatchObject({ status: "error", nextStep: 5 });
      }
    }
    expect((await tx.call({ name: "echo" })).hints).toHaveLength(3);
  });
});
