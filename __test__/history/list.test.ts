// `calls.list`, and the fields that it shares with `approvals.list` and `tool_result`.
import { setTimeout as sleep } from "node:timers/promises";
import { type CallEvent, defineTool, type ListCallsOptions, type ListedCall, type Runtime } from "toolbay";
import { expect, test } from "vitest";
import { internalsOf } from "../../js/runtime/internals.js";
import { collect, open } from "../support/runtime.js";
import { onEveryStore } from "../support/stores.js";

const input = { type: "object", additionalProperties: true } as const;
const tools = [
  defineTool({ name: "look", input, execute: () => "Seen." }),
  defineTool({ name: "refund", input, needsApproval: true, execute: () => sleep(20, "Paid.") }),
];
const tagOf = ({ input }: ListedCall) => (input as { tag: unknown }).tag;
const tags = async (runtime: Runtime, options?: ListCallsOptions) =>
  (await runtime.calls.list(options)).calls.map(tagOf);

onEveryStore((newStore) => {
  const start = (options = {}) => open({ tools, store: newStore(), journal: "all", ...options }) as Runtime;

  test("each filter narrows the list, alone and with others", async () => {
    const runtime = start();
    const make = (tag: string, name: string, caller: object) => runtime.call({ name, arguments: { tag } }, caller);
    const ann = { tenantId: "acme", userId: "ann" };
    await make("a", "look", { ...ann, sessionId: "s", runId: "r" });
    const denied = await make("b", "refund", { ...ann, sessionId: "t" });
    await sleep(3);
    const edited = await make("c", "refund", { tenantId: "acme", userId: "bob", sessionId: "s" });
    await make("d", "refund", { tenantId: "acme" });
    await make("e", "refund", { tenantId: "other", userId: "ann", sessionId: "s", runId: "r" });
    await runtime.approvals.deny(denied.id, { by: "eve", reason: "No." });
    await runtime.approvals.approve(edited.id, { by: "max", input: { tag: "Zed" }, resume: true });
    const middle = (await runtime.calls.list({ userId: "bob" })).calls[0]?.createdAt as number;

    const cases: [ListCallsOptions, string][] = [
      [{}, "edcba"],
      [{ order: "oldest", limit: 2 }, "ab"],
      [{ tenantId: "acme" }, "dcba"],
      [{ tenantId: "nobody" }, ""],
      [{ userId: "ann" }, "eba"],
      [{ userId: undefined }, "d"],
      [{ ...ann, sessionId: "s" }, "a"],
      [{ runId: "r" }, "ea"],
      [{ name: "refund", tenantId: "acme" }, "dcb"],
      [{ status: "pending" }, "ed"],
      [{ status: "ok", name: "refund" }, "c"],
      [{ status: "denied" }, "b"],
      [{ decided: true }, "cb"],
      [{ decidedBy: "eve" }, "b"],
      [{ since: middle }, "edc"],
      [{ until: new Date(middle) }, "ba"],
      [{ since: middle, until: middle }, ""],
      [{ since: -Infinity, until: Infinity, limit: Infinity }, "edcba"],
      [{ text: "zED" }, "c"],
      [{ text: "c", tenantId: "acme" }, "c"],
      [{ parentId: denied.id }, ""],
      [{ parentId: "no id" }, ""],
    ];
    for (const [options, found] of cases)
      expect([options, await tags(runtime, options)]).toEqual([options, [...found]]);
  });

  test("text is plain, in any letter case and script, however JSON spells it", async () => {
    const runtime = start();
    const notes = String.raw`"100%" "a_b" "axb" "say \"hi\"" "it's" "C:\\dir" "one\ntwo" "\u00c9COLE" "cafe\u0301"
      "ПРИВЕТ" "ΟΔΟΣ" "Straße" "İzmir" "東京" "\ud83d\ude00" "nul\u0000" "x\/y" 8765432109876543 ["left","right"]`;
    const each = notes.match(/"(\\.|[^"])*"|\d+|\[.*\]/g) as string[];
    for (const [tag, note] of each.entries())
      await runtime.call({ name: "look", arguments: `{"tag":${tag},"k":${note}}` });
    const sought = [
      "%",
      "_",
      "AXB",
      '"',
      "'",
      "\\",
      "e\nt",
      "école",
      "CAFÉ",
      "привет",
      "οδοσ",
      "STRASSE",
      "izmir",
      "京",
    ];
    for (const [tag, text] of [...sought, "😀", "\0", "x/y", "76543210987", "right"].entries()) {
      expect([text, await tags(runtime, { text })]).toEqual([text, [tag]]);
    }
    for (const text of ["u00c9", "leftright", "left,", "1%0", "a%b"]) expect(await tags(runtime, { text })).toEqual([]);
  });

  test.each(["newest", "oldest"] as const)(
    "a cursor gives each call once while others write, %s first",
    async (order) => {
      const runtime = start();
      const park = (tag: number) => runtime.call({ name: "refund", arguments: { tag } });
      const before = await Promise.all(Array.from({ length: 30 }, (_, tag) => park(tag)));
      const seen: ListedCall[] = [];
      let cursor: string | undefined;
      do {
        const [page] = await Promise.all([
          runtime.calls.list({ status: "pending", order, limit: 4, cursor }),
          park(-1),
        ]);
        seen.push(...page.calls);
        // The call that the cursor stands on leaves the list.
        await runtime.approvals.deny(page.calls.at(-1)?.id as string);
        cursor = page.cursor;
      } while (cursor);
      const [ids, times] = [seen.map(({ id }) => id), seen.map(({ createdAt }) => createdAt)];
      expect(ids).toEqual([...new Set(ids)]);
      expect(ids).toEqual(expect.arrayContaining(before.map(({ id }) => id)));
      expect(times).toEqual(times.toSorted((a, b) => (order === "oldest" ? a - b : b - a)));
    },
  );

  test("a rare value is found behind common ones, whichever filter it is in", async () => {
    const runtime = start();
    await runtime.call({ name: "refund", arguments: { tag: "rare tool" } }, { userId: "ann" });
    await runtime.call({ name: "look", arguments: { tag: "rare user" } }, { userId: "bob" });
    await Promise.all(Array.from({ length: 210 }, () => runtime.call({ name: "look" }, { userId: "ann" })));
    expect(await tags(runtime, { name: "refund", userId: "ann" })).toEqual(["rare tool"]);
    expect(await tags(runtime, { name: "look", userId: "bob", order: "oldest" })).toEqual(["rare user"]);
    expect(await runtime.calls.list({ name: "look", userId: "ann", limit: 210 })).not.toHaveProperty("cursor");
  });

  test("a page ends at its size, and the cursor leads on", async () => {
    const runtime = start();
    for (const tag of [1, 2, 3])
      await runtime.call({ name: "refund", arguments: { tag, blob: "x".repeat(4_300_000) } });
    const { calls, cursor } = await runtime.calls.list();
    expect([calls.map(tagOf), await tags(runtime, { cursor })]).toEqual([[3, 2], [1]]);
  });

  test("the count of waiting calls follows decisions and expiry", async () => {
    const store = newStore();
    const runtime = open({ tools, store }) as Runtime;
    const total = async (options: ListCallsOptions) =>
      (await internalsOf(runtime).calls.list({ ...options, limit: 1 }, { undecided: true, withTotal: true })).total;
    const park = (tag: number, tenantId = "acme", by = runtime) =>
      by.call({ name: "refund", arguments: { tag } }, { tenantId });
    const [first, second] = await Promise.all([park(1), park(2), park(3), park(4), park(5, "other")]);
    await park(6, "acme", open({ tools, store, limits: { approvalMs: 1 } }) as Runtime);
    await Promise.all([runtime.approvals.approve(first.id), runtime.cancel(second.id)]);
    await expect.poll(() => total({ tenantId: "acme" })).toBe(2);
    const others = [{ tenantId: "acme", name: "refund" }, { tenantId: "acme", text: "4" }, { tenantId: "none" }, {}];
    expect(await Promise.all(others.map(total))).toEqual([2, 1, 0, 3]);
  });

  test("a call that has expired is found as denied", async () => {
    const runtime = start({ limits: { approvalMs: 1 } });
    await runtime.call({ name: "refund", arguments: { tag: "late" } });
    await expect.poll(() => tags(runtime, { status: "denied" })).toEqual(["late"]);
    expect(await tags(runtime, { status: "pending" })).toEqual([]);
  });

  test("a script's calls are found by its id", async () => {
    const runtime = start({ scripts: true });
    const code = "await tools.look({ tag: 1 }); await tools.refund({ tag: 2 });";
    const { id } = await runtime.call({ name: "run_script", arguments: { code } }, { tenantId: "acme" });
    expect(await tags(runtime, { parentId: id, order: "oldest" })).toEqual([1, 2]);
    expect(await tags(runtime, { parentId: id, tenantId: "other" })).toEqual([]);
  });

  test("lists and tool_result agree on a call, and its duration leaves the wait out", async () => {
    const runtime = start();
    const heard: CallEvent<"tool_result">[] = [];
    runtime.on("tool_result", (event) => heard.push(event));
    const caller = { tenantId: "acme", userId: "ann", sessionId: "s", runId: "r" };
    const { id } = await runtime.call({ name: "refund", arguments: { tag: "a" } }, caller);
    const [waiting] = (await runtime.approvals.list()) as [ListedCall];
    expect(waiting).toMatchObject({ id, ...caller, status: "pending", expiresAt: expect.any(Number) });
    expect((await runtime.calls.list()).calls).toEqual([waiting]);

    await sleep(5);
    await runtime.approvals.approve(id, { by: "max", input: { tag: "b" }, resume: true });
    const [done] = (await runtime.calls.list()).calls as [ListedCall];
    const { createdAt, updatedAt, durationMs = 0, decision } = done;
    const shared = { id, ...caller, input: { tag: "a" }, editedInput: { tag: "b" }, heldFor: [{ gate: "tool" }] };
    expect(done).toMatchObject({ ...shared, createdAt: waiting.createdAt, status: "ok", decision: { by: "max" } });
    expect(durationMs).toBeGreaterThan(0);
    expect(durationMs).toBeLessThanOrEqual(updatedAt - (decision?.at as number));
    const event = { ...shared, createdAt, durationMs, decision, value: "Paid." };
    expect([heard[0], (await collect(runtime.events(id))).at(-1)]).toMatchObject([event, event]);
  });
});

test("a call that isn't stored isn't listed, though its tool_result has the fields", async () => {
  const runtime = open({ tools });
  const heard = new Promise((resolve) => runtime.on("tool_result", resolve));
  await runtime.call({ name: "look", arguments: { tag: "a" } }, { userId: "ann" });
  const times = { createdAt: expect.any(Number), durationMs: expect.any(Number) };
  expect(await heard).toMatchObject({ input: { tag: "a" }, tenantId: "default", userId: "ann", ...times });
  expect(await runtime.calls.list()).toEqual({ calls: [] });
});

test.each([
  [{ tool: "look" }, "no option tool"],
  [{ tenantID: undefined }, "tenantId"],
  [{ tenantId: undefined }, "undefined"],
  [{ status: "done" }, "one of ok"],
  [{ since: "yesterday" }, "since must be"],
  [{ until: new Date(Number.NaN) }, "until must be"],
  [{ limit: 0 }, "limit must be"],
  [{ order: "up" }, "order must be"],
  [{ cursor: "AAAA" }, "earlier page"],
  [{ text: "x".repeat(1001) }, "at most 1000"],
  [{ keyId: "k" }, "no option keyId"],
])("%j is refused", async (options, why) => {
  const refusal = { code: "invalid_argument", message: expect.stringContaining(why) };
  await expect(open({}).calls.list(options as never)).rejects.toMatchObject(refusal);
});

test("a cursor keeps to its order and to the caller's tenant, which requireTenant demands", async () => {
  const runtime = open({ tools, requireTenant: true });
  for (const tag of [1, 2]) await runtime.call({ name: "refund", arguments: { tag } }, { tenantId: "acme" });
  const { cursor } = await runtime.calls.list({ allTenants: true, limit: 1 });
  expect(await runtime.calls.list({ tenantId: "other", cursor })).toEqual({ calls: [] });
  await expect(runtime.calls.list({ tenantId: "acme", cursor, order: "oldest" })).rejects.toThrow("same order");
  await expect(runtime.calls.list()).rejects.toMatchObject({ code: "tenant_required" });
});
