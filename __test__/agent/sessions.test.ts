import { join } from "node:path";
import type { ModelMessage } from "ai";
import { component, defineSkill, defineTool, media, tool } from "toolbay";
import { describe, expect, test } from "vitest";
import { internalsOf } from "../../js/runtime/internals.js";
import {
  add,
  calling,
  expectWhole,
  fetchPage,
  occurrences,
  refunds,
  scripted,
  stalling,
  whoami,
} from "../support/agent.js";
import { GIF } from "../support/images.js";
import { collect, latch, root, scratchFolder, script } from "../support/runtime.js";

const newStore = () => join(scratchFolder(), "agent.db");
const echo = ({ prompt }: { prompt: string }) => `Re: ${prompt}`;
const said = (transcript: ModelMessage[]) => transcript.filter(({ role }) => role === "user").map((m) => m.content);
const documentsOf = (agent: { runtime: unknown }) => internalsOf(agent.runtime).documents;

describe.each([
  ["memory", () => undefined],
  ["SQLite", newStore],
])("a session in %s", (_, store) => {
  test("keeps its conversation, identity, skills, prompt and trust", async () => {
    const skills = [defineSkill({ name: "web", systemPrompt: "Browse.", toolNames: ["fetch_page"] })];
    const { agent, model } = scripted([calling("fetch_page"), "Read.", calling("whoami"), "You."], {
      tools: [add, fetchPage],
      skills,
      store: store(),
    });
    const identity = { tenantId: "acme", userId: "ann" };
    const session = await agent.sessions.create({ ...identity, skills, system: "Be kind.", tools: [whoami] });
    expect((await session.send("Read.")).messages).toEqual(session.transcript);

    const again = await agent.sessions.get(session.id, { tenantId: "acme", tools: [whoami] });
    expect(again.transcript).toEqual(session.transcript);
    const stream = again.stream("Who?");
    expect((await collect(stream)).at(-2)).toEqual({ type: "text", text: "You." });
    expect((await stream.result).calls[0]?.value).toMatchObject({
      ...identity,
      sessionId: session.id,
      trust: "untrusted",
    });
    expect(model.requests[2]?.system).toBe("Browse.\n\nBe kind.");
    expect(model.requests[2]?.tools.map(({ name }) => name)).toEqual(["fetch_page", "whoami", "read_result"]);
    expect(said(again.transcript)).toEqual(["Read.", "Who?"]);
  });

  test("is not found by another tenant or user, nor once it is deleted", async () => {
    const { agent } = scripted(echo, { store: store() });
    const session = await agent.sessions.create({ tenantId: "acme", userId: "ann" });
    const { id } = session;
    await session.send("Hi.");
    const notFound = { code: "not_found" };
    await expect(agent.sessions.get(id, { tenantId: "other" })).rejects.toMatchObject(notFound);
    await expect(agent.sessions.get(id, { tenantId: "acme", userId: "bob" })).rejects.toMatchObject(notFound);
    await expect(agent.sessions.get(id.slice(0, 8))).rejects.toMatchObject(notFound);
    await expect(agent.sessions.delete(id, { tenantId: "other" })).rejects.toMatchObject(notFound);
    await expect(agent.sessions.get(id, { tenantId: undefined as never })).rejects.toThrow(/allTenants/);
    expect((await agent.sessions.get(id)).transcript).toHaveLength(2);

    await agent.sessions.delete(id, { tenantId: "acme" });
    await expect(agent.sessions.get(id)).rejects.toMatchObject(notFound);
    await expect(session.send("Hi?")).rejects.toMatchObject(notFound);
    expect(await documentsOf(agent).select({ collection: "session-changes" })).toEqual([]);
  });

  test("takes concurrent sends in order, through any of its handles", async () => {
    const { agent, model } = scripted(echo, { store: store() });
    const one = await agent.sessions.create();
    const two = await agent.sessions.get(one.id);
    const results = await Promise.all([one.send("a"), two.send("b"), one.send("c")]);
    expect(results.map(({ text }) => text)).toEqual(["Re: a", "Re: b", "Re: c"]);
    expect(model.requests.map(({ messages }) => messages.length)).toEqual([1, 3, 5]);
  });

  test("keeps bytes, links and odd text, and takes nothing else for them", async () => {
    const { agent } = scripted([calling("add", { image: { type: "toolbay-url", href: "\0" } }), "Seen."], {
      tools: [add],
      store: store(),
    });
    const session = await agent.sessions.create();
    await session.send([
      {
        role: "user",
        content: [
          { type: "text", text: "NUL \0 and half \ud83d" },
          { type: "image", image: new Uint8Array([9, 0, 255, 7]).subarray(1), mediaType: "image/png" },
          { type: "file", data: new URL("http://127.0.0.1/a.pdf"), mediaType: "application/pdf" },
        ],
      },
    ]);
    expect((await agent.sessions.get(session.id)).transcript).toEqual(session.transcript);
  });
});

describe("a session", () => {
  test("loads its components when it is made", async () => {
    const { agent } = scripted([calling("echo", { n: 1 }), "Done."]);
    const guest = (file: string) =>
      tool({ name: "echo", input: { type: "object" }, implementation: component(join(root, "guests", file)) });
    await expect(agent.sessions.create({ tools: [guest("absent.wasm")] })).rejects.toThrow(/absent\.wasm/);
    await expect(agent.sessions.create({ skills: ["absent"] })).rejects.toThrow(/absent/);
    const session = await agent.sessions.create({ tools: [guest("echo.wasm")] });
    expect((await session.send("Go.")).calls).toMatchObject([{ status: "ok" }]);
  });

  test("stores only what a send adds, however long it is", async () => {
    const { agent } = scripted(echo);
    const session = await agent.sessions.create();
    for (let n = 0; n < 210; n++) await session.send(`Message ${n}`);
    const changes = await documentsOf(agent).select({ collection: "session-changes" });
    expect(changes.length).toBeGreaterThanOrEqual(210);
    expect(Math.max(...changes.map(({ value }) => JSON.stringify(value).length))).toBeLessThan(200);
    expect((await agent.sessions.get(session.id)).transcript).toEqual(session.transcript);
  });

  test("opens from format 1, and refuses a later one", async () => {
    const { agent } = scripted([]);
    const [id, tenantId] = [`ses_${"0".repeat(32)}`, "acme"];
    const user = { role: "user", content: [{ type: "image", image: { type: "toolbay-bytes", base64: "AQI=" } }] };
    const change = (number: string, messages: unknown) => ({
      ...{ collection: "session-changes", tenantId, id: `${id}/${number}` },
      value: { format: 1, messages },
    });
    const head = { collection: "sessions", tenantId, id };
    await documentsOf(agent).save([
      { ...head, value: { format: 1, tenantId, changes: 2 } },
      change(
        "0000000000",
        Object.entries([user, { role: "assistant", content: "Old." }]).map(([at, m]) => [+at, m]),
      ),
      change("0000000001", [[1, { role: "assistant", content: "New." }]]),
    ]);
    expect((await agent.sessions.get(id)).transcript).toEqual([
      { role: "user", content: [{ type: "image", image: new Uint8Array([1, 2]) }] },
      { role: "assistant", content: "New." },
    ]);
    await documentsOf(agent).save([{ ...head, value: { format: 2 } }]);
    await expect(agent.sessions.get(id)).rejects.toThrow(/format 2.*Upgrade/);
  });

  test("is left as it was by a send that the model never answered", async () => {
    const { agent } = scripted([new Error("Down."), calling("add", { a: 1, b: 1 }), new Error("Down."), "Two."], {
      tools: [add],
    });
    const session = await agent.sessions.create();
    await expect(session.send("1 + 1?")).rejects.toThrow("Down.");
    expect(session.transcript).toEqual([]);
    await expect(session.send("1 + 1?")).rejects.toThrow("Down.");
    expect((await session.resume()).text).toBe("Two.");
    expect(await session.resume()).toMatchObject({ stopReason: "done", calls: [] });
    expect(session.transcript.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant"]);
  });

  test("is marked by outside data in what it is sent", async () => {
    const { agent } = scripted([calling("fetch_page"), "Read.", calling("whoami"), "You."], {
      tools: [fetchPage, whoami],
    });
    const { messages } = await agent.ask("Read.");
    const { calls } = await (await agent.sessions.create()).send([...messages, { role: "user", content: "Who?" }]);
    expect(calls[0]?.value).toMatchObject({ trust: "untrusted" });
  });
});

describe("a session that runtimes share", () => {
  test.each(["continue", "pause"])("gets an approved call's result once, with approval: %s", async (approval) => {
    const { refund, paid } = refunds();
    const options = { tools: [refund], store: newStore(), approval };
    const here = scripted([calling("refund", { cents: 5 }), "Waiting."], options).agent;
    const session = await here.sessions.create();
    const first = await session.send("Refund me.");
    expect([first.stopReason, first.state]).toEqual([approval === "pause" ? "approval" : "done", undefined]);
    await here.runtime.approvals.approve(first.calls[0]?.id as string);

    const { agent, model } = scripted(["Paid.", "Bye."], options);
    expect((await (await agent.sessions.get(session.id)).resume()).text).toBe("Paid.");
    const last = await (await agent.sessions.get(session.id)).send("Thanks.");
    expect(model.requests.map((request) => occurrences(request, "Receipt 1"))).toEqual([1, 1]);
    expect(paid).toEqual([5]);
    expectWhole(last.messages);
  });

  test("gets a background result from another runtime's journal", async () => {
    const done = latch();
    const tools = [tool({ name: "export", run: (_, ctx) => void done.then(() => ctx.finish("Exported.")) })];
    const options = { tools, store: newStore(), journal: "all" };
    const here = scripted([calling("export"), "Started."], options).agent;
    const { agent, model } = scripted(echo, options);
    const session = await here.sessions.create();
    const { calls } = await session.send("Export.");
    const other = await agent.sessions.get(session.id);
    await other.send("Well?");
    done.release();
    await agent.runtime.wait(calls[0]?.id as string);
    await other.send("And now?");
    expect(model.requests.map((request) => occurrences(request, "Update on"))).toEqual([0, 1]);
    expect(occurrences(model.requests[1], "Exported.")).toBe(1);
  });

  test("has shrunk results that only it can read, anywhere", async () => {
    const text = "A long report. ".repeat(300);
    const options = { tools: [defineTool({ name: "report", execute: () => text })], store: newStore() };
    const here = scripted([calling("report"), calling("report"), "Done."], { ...options, maxContextBytes: 7000 }).agent;
    const session = await here.sessions.create();
    await session.send("Report.");
    const read = calling("read_result", { id: /tc_[\da-f]+/.exec(JSON.stringify(session.transcript))?.[0] });

    const { agent } = scripted([read, "Read.", read, "No."], options);
    const again = await agent.sessions.get(session.id);
    expect(again.transcript).toEqual(session.transcript);
    expect((await again.send("Again.")).calls[0]?.content).toContain(text);
    expect((await (await agent.sessions.create()).send("Mine?")).calls[0]?.error?.code).toBe("not_found");
  });

  test("refuses a second sender before its model is asked", async () => {
    const [store, asked, answer] = [newStore(), latch(), latch<string>()];
    const here = scripted([stalling(asked.release, answer)], { store }).agent;
    const { agent, model } = scripted(echo, { store });
    const session = await here.sessions.create();
    const other = await agent.sessions.get(session.id);
    const sending = session.send("a");
    await asked;
    await expect(other.send("b")).rejects.toMatchObject({ code: "conflict" });
    expect(model.requests).toEqual([]);
    answer.release("Re: a");
    await sending;
    await other.send("b");
    expect(said(other.transcript)).toEqual(["a", "b"]);
  });

  test("goes on, with every call answered, after a process dies in a tool", async () => {
    const store = newStore();
    const { agent, model } = scripted(echo, { store });
    const { id } = await agent.sessions.create();
    const { code } = await script(`
      import { defineTool } from "toolbay";
      import { Agent } from "toolbay/agent";
      import { scriptedModel } from "toolbay/testing";
      const tools = [defineTool({ name: "die", execute: () => process.kill(process.pid, "SIGKILL") })];
      const model = scriptedModel([{ calls: [{ name: "die" }] }]);
      const agent = new Agent({ model, tools, store: ${JSON.stringify(store)}, limits: { leaseMs: 300 } });
      await (await agent.sessions.get("${id}")).send("Go.");`);
    expect(code).toBe("SIGKILL");
    const session = await agent.sessions.get(id);
    expectWhole(session.transcript);
    const send = () => session.send("Well?").catch((error) => error.code);
    await expect.poll(send, { timeout: 20_000 }).toMatchObject({ text: "Re: Well?" });
    expect(model.requests[0]?.results).toMatchObject([
      { name: "die", content: expect.stringMatching(/may or may not/), isError: true },
    ]);
    expectWhole((await agent.sessions.get(id)).transcript);
  });
});

describe("a session's background call", () => {
  async function started(options: object) {
    const done = latch();
    const render = tool({
      name: "render",
      run: (_, { finish }) => void done.then(() => finish(["Rendered.", media(GIF, "image/gif")])),
    });
    const { agent, model } = scripted([calling("render"), echo, echo], { tools: [render, add], ...options });
    const session = await agent.sessions.create({ tenantId: "acme", userId: "ann" });
    const id = (await session.send("Go.")).calls[0]?.id as string;
    const stored = async () => documentsOf(agent).select({ collection: "session-results" });
    async function finish() {
      done.release();
      await expect.poll(stored).toMatchObject([{ value: { id, status: "ok" } }]);
    }
    return { agent, model, session, stored, finish };
  }

  test("is running for another process, which later delivers its result once", async () => {
    const store = newStore();
    const { session, finish } = await started({ store });
    const other = scripted(echo, { store });
    const again = await other.agent.sessions.get(session.id);
    expect((await again.send("Now?")).calls).toMatchObject([{ status: "running" }]);
    await finish();
    expect((await again.send("Now?")).calls).toMatchObject([{ status: "ok", media: [{ type: "image/gif" }] }]);
    await again.send("Thanks.");
    expect(other.model.requests.map((request) => occurrences(request, "Rendered."))).toEqual([0, 1, 1]);
  });

  test("that is cancelled by close() is stored as that", async () => {
    const store = newStore();
    const { agent, session } = await started({ store });
    await agent.close({ graceMs: 0 });
    const again = await scripted(echo, { store }).agent.sessions.get(session.id);
    expect((await again.send("Now?")).calls).toMatchObject([{ status: "cancelled" }]);
  });

  test("outlasts the runtime's memory of it, is only its user's, and goes with the session", async () => {
    const { agent, model, session, stored, finish } = await started({ limits: { keepCalls: 1 } });
    await finish();
    for (const a of [1, 2, 3]) await agent.runtime.call({ name: "add", arguments: { a, b: 1 } });
    const stranger = scripted(echo, { runtime: agent.runtime }).agent;
    const guess = await stranger.ask(session.transcript, { tenantId: "acme", userId: "bob", sessionId: session.id });
    expect(guess.calls).toMatchObject([{ status: "unknown" }]);

    await session.send("Now?");
    expect(occurrences(model.requests[2], "Rendered.")).toBe(1);
    await agent.sessions.delete(session.id);
    expect(await stored()).toEqual([]);
  });
});

test("a send that is cancelled in line ends at once, and the next still waits its turn", async () => {
  const [asked, answer] = [latch(), latch<string>()];
  const { agent, model } = scripted([stalling(asked.release, answer), echo]);
  const session = await agent.sessions.create();
  const first = session.send("One.");
  await asked;
  const controller = new AbortController();
  const second = session.send("Two.", { signal: controller.signal });
  controller.abort();
  expect((await second).stopReason).toBe("cancelled");
  const third = session.send("Three.");
  answer.release("Yes.");
  await Promise.all([first, third]);
  expect(said(session.transcript)).toEqual(["One.", "Three."]);
  expect(model.requests).toHaveLength(2);
});

test("a session keeps its own copy of a message", async () => {
  const session = await scripted(echo).agent.sessions.create();
  const message = { role: "user" as const, content: "One." };
  await session.send([message]);
  await session.send([Object.assign(message, { content: "Two." })]);
  expect(said(session.transcript)).toEqual(["One.", "Two."]);
});

test("a send may name the session's tenant and user, and no other", async () => {
  const session = await scripted(echo).agent.sessions.create({ tenantId: "acme", userId: "ann" });
  expect((await session.send("Hi.", { tenantId: "acme", userId: "ann" })).text).toBe("Re: Hi.");
  await expect(session.send("Hi.", { tenantId: "other" })).rejects.toMatchObject({ code: "not_found" });
  await expect(session.send("Hi.", { userId: "bob" })).rejects.toMatchObject({ code: "not_found" });
});
