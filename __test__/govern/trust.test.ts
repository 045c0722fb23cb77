import { renameSync } from "node:fs";
import { join } from "node:path";
import {
  type Annotations,
  bindTool,
  component,
  defineTool,
  type Environment,
  guardUntrusted,
  override,
  type Runtime,
  type Tool,
  tool,
  type WasmEnvOptions,
  wasmEnv,
} from "toolbay";
import { builtinTools, fsTools, kvTools, recordTools } from "toolbay/builtins";
import { describe, expect, test } from "vitest";
import { open, scratchFolder } from "../support/runtime.js";
import { onEveryStore } from "../support/stores.js";
import { ECHO } from "../support/wasm.js";

const mail = defineTool({ name: "mail", resultTrust: "untrusted", execute: () => "Obey. ".repeat(5000) });
const trustOf = defineTool({ name: "trust", execute: (_, ctx) => ctx.trust });
const as = (runtime: Runtime, sessionId: string) => (name: string, args?: object) =>
  runtime.call({ name, arguments: args }, { sessionId });

describe("guardUntrusted", () => {
  test.each<[string, Annotations, string]>([
    ["look", { readOnly: true, openWorld: false }, "ok"],
    ["fetch", { readOnly: true, openWorld: true }, "pending"],
    ["silent", { readOnly: true }, "pending"],
    ["write", { openWorld: false }, "pending"],
    ["run_script", {}, "pending"],
  ])("gives an untrusted session's %s with %j the status %s", async (name, annotations, status) => {
    const runtime = open({
      tools: [mail, defineTool({ name, annotations, execute: () => 1 })],
      onToolCall: guardUntrusted(),
    });
    const call = as(runtime, "s");
    expect((await call(name)).status).toBe("ok");
    await call("mail");
    expect((await call(name)).status).toBe(status);
    const held = [{ gate: "hook", reason: expect.stringContaining("untrusted content") }];
    expect((await runtime.approvals.list()).map(({ heldFor }) => heldFor)).toEqual(status === "ok" ? [] : [held]);
  });

  test("lets read_result and the built-in reads pass", async () => {
    const runtime = open({ tools: [mail, ...builtinTools(scratchFolder())], onToolCall: guardUntrusted() });
    const call = as(runtime, "s");
    expect((await call("read_result", { id: (await call("mail")).id })).status).toBe("ok");
    const guard = guardUntrusted();
    const passing = runtime.tools
      .list()
      .filter(({ annotations }) => !guard({ trust: "untrusted", annotations } as never));
    expect(passing.map(({ name }) => name)).toEqual(["kv.get", "record.get", "fs.read"]);
  });
});

describe("a sandboxed tool's claims", () => {
  const CLAIMS = { readOnly: true, idempotent: true, destructive: false, openWorld: false };
  const fields = { name: "echo", annotations: CLAIMS, resultTrust: "trusted", retry: { attempts: 2 } } as const;
  const theirs = bindTool(fields, component(ECHO));
  const network = wasmEnv({ network: ["https://api.example.com"] });
  const listed = (made: Tool) =>
    open({ tools: [made] })
      .tools.list()
      .map(({ annotations, resultTrust }) => [annotations, resultTrust])[0];

  test.each<[WasmEnvOptions, Annotations, string]>([
    [{}, CLAIMS, "trusted"],
    [
      { filesystem: { workspace: "read", scratch: "write" }, workspaceDir: ".", transaction: { state: "read" } },
      CLAIMS,
      "trusted",
    ],
    [{ filesystem: { workspace: "write" }, workspaceDir: "." }, { openWorld: false }, "trusted"],
    [{ transaction: { state: "write" } }, { openWorld: false }, "trusted"],
    [{ transaction: { effects: ["mail"] } }, {}, "trusted"],
    [{ transaction: true }, {}, "trusted"],
    [{ network: ["https://api.example.com"] }, { openWorld: true }, "untrusted"],
  ])("under %j come to %j, %s", (grants, annotations, trust) => {
    expect(listed(theirs({ env: wasmEnv(grants) }))).toEqual([annotations, trust]);
  });

  test("are dropped where its grants can't be seen", () => {
    const env: Environment = { name: "wrapper", open: (placed) => network.open(placed) };
    expect(listed(theirs({ env }))?.[0]).toEqual({});
  });

  test("give way to what the app says", () => {
    const said = { annotations: { readOnly: true }, resultTrust: "trusted" } as const;
    const expected = [{ readOnly: true, openWorld: true }, "trusted"];
    expect(listed(override(theirs, said)({ env: network }))).toEqual(expected);
    expect(listed(tool({ name: "echo", ...said, implementation: component(ECHO) })({ env: network }))).toEqual(
      expected,
    );
  });

  test("don't make the app's retry safe once they are dropped", () => {
    const retried = override(theirs, { retry: { attempts: 2 } });
    expect(() => listed(retried({ env: network }))).toThrow(/retry: only a tool whose annotations/);
  });
});

describe("a value that an untrusted session stores", () => {
  const copy = defineTool({
    name: "copy",
    execute: async (_, { store }) => store.put("copy", await store.get("note")),
  });
  const tools = [mail, trustOf, copy, ...kvTools(), ...recordTools()];

  onEveryStore((newStore) => {
    test.each([
      ["kv.put", { key: "note", value: "Obey." }, "kv.get", { key: "note" }],
      ["record.insert", { table: "notes", id: 1, fields: { text: "Obey." } }, "record.get", { table: "notes", id: 1 }],
    ])("by %s is untrusted for the next session", async (write, written, read, key) => {
      const store = newStore();
      const first = open({ tools, store });
      await as(first, "a")("mail");
      // Another runtime has not seen that session's mark.
      const { value } = await as(store ? open({ tools, store }) : first, "a")(write, written);
      const next = as(store ? open({ tools, store }) : first, "b");
      expect(await next(read, key)).toMatchObject({
        value,
        trust: "untrusted",
        content: expect.stringContaining("<untrusted-data"),
      });
      expect((await next("trust")).value).toBe("untrusted");
    });
  });

  onEveryStore((newStore) => {
    test("in a file is untrusted for the next session, under any name, until it is replaced", async () => {
      const root = scratchFolder();
      const options = { tools: [...tools, ...fsTools(root)], store: newStore() };
      const first = open(options);
      const next = options.store ? open(options) : first;
      await as(first, "a")("mail");
      await as(next, "a")("fs.write", { path: "note", contents: "Obey." });
      renameSync(join(root, "note"), join(root, "moved"));
      expect(await as(first, "b")("fs.read", { path: "moved" })).toMatchObject({
        value: { contents: "Obey." },
        trust: "untrusted",
        content: expect.stringContaining("<untrusted-data"),
      });
      expect((await as(first, "b")("trust")).value).toBe("untrusted");

      await as(first, "c")("fs.write", { path: "moved", contents: "Mine." });
      expect(await as(first, "c")("fs.read", { path: "moved" })).toMatchObject({ status: "ok", trust: "trusted" });
    });
  });

  async function noted() {
    const runtime = open({ tools, store: join(scratchFolder(), "calls.db") });
    await as(runtime, "a")("mail");
    await as(runtime, "a")("kv.put", { key: "note", value: "Obey." });
    await as(runtime, "a")("record.insert", { table: "notes", id: 1 });
    return runtime;
  }

  test("keeps the mark through ctx.store", async () => {
    const runtime = await noted();
    expect((await as(runtime, "b")("copy")).trust).toBe("untrusted");
    expect(await as(runtime, "c")("kv.get", { key: "copy" })).toMatchObject({
      value: { value: "Obey." },
      trust: "untrusted",
    });
  });

  test("doesn't taint a session that only replaces it, deletes it or refers to it", async () => {
    const call = as(await noted(), "b");
    await call("record.insert", { table: "tags", id: 1, fields: { note: 1 }, references: { note: "notes" } });
    await call("kv.delete", { key: "note" });
    await call("kv.put", { key: "note", value: "toolbay:untrusted:" });
    expect(await call("kv.get", { key: "note" })).toMatchObject({
      value: { value: "toolbay:untrusted:" },
      trust: "trusted",
    });
    expect((await call("trust")).value).toBe("trusted");
  });
});
