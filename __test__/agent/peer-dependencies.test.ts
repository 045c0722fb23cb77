// The built package in an app of its own, with no AI SDK and with its other versions.
import { cpSync, mkdirSync, readdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { describe, expect, test } from "vitest";
import { PNG } from "../support/images.js";
import { modelServer, SIGNATURE } from "../support/model-server.js";
import { exec, root, scratchFolder } from "../support/runtime.js";
import { missing, program } from "../support/servers.js";

/** `packages` maps a name in the app to one of ours. */
function app(packages: Record<string, string> = {}) {
  const cwd = scratchFolder();
  const installed = join(cwd, "node_modules", "toolbay");
  for (const name of ["dist", "package.json"]) cpSync(join(root, name), join(installed, name), { recursive: true });
  for (const name of readdirSync(root).filter((name) => name.endsWith(".node"))) {
    symlinkSync(join(root, name), join(installed, name));
  }
  const always = { "@standard-schema/spec": "@standard-schema/spec", "@types/node": "@types/node" };
  for (const [name, ours] of Object.entries({ ...always, ...packages })) {
    mkdirSync(join(cwd, "node_modules", name, ".."), { recursive: true });
    symlinkSync(realpathSync(join(root, "node_modules", ours)), join(cwd, "node_modules", name), "junction");
  }
  return {
    cwd,
    run: (source: string, node = process.execPath) => exec(node, ["--input-type=module", "--eval", source], { cwd }),
    compile(source: string) {
      writeFileSync(join(cwd, "app.mts"), source);
      const flags = "--noEmit --strict --skipLibCheck --module nodenext --target es2023 app.mts".split(" ");
      return exec(process.execPath, [join(root, "node_modules/typescript/bin/tsc"), ...flags], { cwd });
    },
  };
}

describe("without the AI SDK", () => {
  test("programs run and compile, and a model gives the install command", async () => {
    const { run, compile } = app();
    const source = `
      import { createRuntime, defineTool } from "toolbay";
      import { Agent, Brick } from "toolbay/agent";
      const input = { type: "object", properties: { n: { type: "number" } }, required: ["n"] } /* as const */;
      const brick = new Brick().program({ name: "double", input, steps: [{ actions: [{ method: ({ n }) => n * 2 }] }] });
      console.log(await brick.run("double", { n: 21 }));
      await new Agent({ model: "any" }).ask("Hi.").catch((error) => console.log(error.code, error.message));
      const ask = defineTool({ name: "ask", execute: (_, ctx) => ctx.model({ messages: [{ role: "user", content: "Hi." }] }) });
      console.log((await createRuntime({ tools: [ask], model: "any" }).call({ name: "ask" })).error?.message);`;
    const [ran, compiled] = await Promise.all([run(source), compile(source.replace("/* as const */", "as const"))]);
    expect(ran.stdout).toMatch(/^42\nmissing_dependency .*npm install ai\n.*npm install ai/);
    expect(compiled).toMatchObject({ code: 0, stdout: "" });
  });

  test("every entry point here can be bundled", async () => {
    const contents = ["toolbay", "toolbay/compat", "toolbay/testing"]
      .map((name) => `export * from "${name}";`)
      .join("");
    const stdin = { contents, resolveDir: app().cwd };
    const { errors } = await build({ stdin, bundle: true, platform: "node", format: "esm", write: false });
    expect(errors).toEqual([]);
  });
});

test("the AI SDK is loaded when a model is used, and the agent only by its own entry point", async () => {
  const { run, cwd } = app();
  mkdirSync(join(cwd, "node_modules/ai"));
  writeFileSync(join(cwd, "node_modules/ai/index.js"), 'console.log("the SDK");');
  const chunks = join(cwd, "node_modules/toolbay/dist/chunks");
  for (const file of readdirSync(chunks).map((name) => join(chunks, name))) {
    if (readFileSync(file, "utf8").includes("js/agent/loop.ts"))
      writeFileSync(file, 'console.log("the agent");', { flag: "a" });
  }
  const { stdout } = await run(`
    (await import("toolbay")).createRuntime({ model: "any" });
    console.log("imported");
    const agent = new (await import("toolbay/agent")).Agent({ model: "any" });
    await agent.sessions.create();
    console.log("asking");
    await agent.ask("Hi.").catch(() => {});`);
  expect(stdout).toBe("imported\nthe agent\nasking\nthe SDK\n");
});

describe.skipIf(missing("node24")).each(["ai6-floor", "ai7-floor", "ai7"])("with the AI SDK of %s", (ai) => {
  const packages = { ai, "@ai-sdk/anthropic": "@ai-sdk/anthropic" };

  test("asks, streams, sessions and ctx.model work, without a warning", async () => {
    const turns = [{ calls: [["c1", "look", '{"n":"1"}']] as const }, { text: "A cat." }, { text: "It is a cat." }];
    const { baseURL, requests } = await modelServer([...turns, ...turns]);
    const source = `
      import { createAnthropic } from "@ai-sdk/anthropic";
      import { generateText } from "ai";
      import { defineTool, media } from "toolbay";
      import { Agent } from "toolbay/agent";
      import { scriptedModel } from "toolbay/testing";
      const look = defineTool({
        name: "look",
        input: { type: "object", properties: { n: { type: "integer" } } },
        execute: async (_, ctx) => [
          (await ctx.model({ system: "Describe.", messages: [{ role: "user", content: "What?" }] })).text,
          media(new Uint8Array([${[...PNG]}]), "image/png"),
        ],
      });
      const model = createAnthropic({ baseURL: "${baseURL}", apiKey: "unused" })("claude-sonnet-4-5");
      const agent = new Agent({ model, tools: [look], system: "Be brief." });
      for (const { text, usage } of [await agent.ask("Look."), await agent.stream("Look.").result]) {
        console.log(text, usage.totalTokens);
      }
      const scripted = scriptedModel([{ calls: [{ name: "look", arguments: "{" }] }, ({ results }) => String(results[0]?.isError), "Plain."]);
      const { sessions } = new Agent({ model: scripted, tools: [look] });
      const session = await sessions.create();
      const data = ${ai.startsWith("ai7") ? '{ type: "data", data: new Uint8Array([1, 2]) } /* as const */' : "new Uint8Array([1, 2])"};
      console.log((await session.send([{ role: "user", content: [{ type: "file", mediaType: "image/png", data }] }])).text);
      console.log(JSON.stringify((await sessions.get(session.id)).transcript) === JSON.stringify(session.transcript));
      console.log((await generateText({ model: scripted, messages: session.transcript })).text);`;
    const { run, compile } = app(packages);
    const [ran, compiled] = await Promise.all([
      run(source, program("node24")),
      compile(source.replace("/* as const */", "as const")),
    ]);
    expect(ran).toEqual({ code: 0, stdout: "It is a cat. 45\nIt is a cat. 45\ntrue\ntrue\nPlain.\n", stderr: "" });
    for (const text of [SIGNATURE, "A cat.", `"data":"${PNG.toString("base64")}"`]) {
      expect([2, 5].map((at) => JSON.stringify(requests[at]).includes(text))).toEqual([true, true]);
    }
    expect(compiled).toMatchObject({ code: 0, stdout: "" });
  });
});
