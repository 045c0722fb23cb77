// The app of docs/guides/nextjs.md, built once, and run from its standalone output alone.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { launchChromium, missingChromium } from "../support/chromium.mjs";
import { modelServer } from "../support/model-server.js";
import { installedApp, SLOW, succeed, userEnv } from "../support/packed.js";
import { eventually, root, scratchFolder, writeFiles } from "../support/runtime.js";
import { freePorts, missing, program } from "../support/servers.js";

describe.skipIf(missing("nextjs"))("Next.js's standalone output", { timeout: 300_000 }, () => {
  let base: string;
  let installed: string;
  let addon: string;
  const deployed = (...path: string[]) => join(base, "deployed", ...path);

  beforeAll(async () => {
    installed = await installedApp();
    base = mkdtempSync(join(tmpdir(), "toolbay-"));
    const [app, modules] = [join(base, "app"), join(base, "app/node_modules")];
    cpSync(join(root, "__test__/fixtures/nextjs"), app, { recursive: true });
    writeFiles(app, { "package.json": {} });
    // Turbopack follows no link out of the project.
    await succeed("cp", ["-R", join(program("nextjs"), "../../../.."), modules]);
    for (const name of readdirSync(join(installed, "node_modules")))
      if (!readdirSync(modules).includes(name))
        await succeed("cp", ["-R", join(installed, "node_modules", name), modules]);

    // A tarball has the addon in Toolbay's folder, and a release in a package of its own. This app has both.
    addon = readdirSync(join(modules, "toolbay")).find((name) => name.endsWith(".node")) ?? "";
    const platform = addon.split(".")[1] ?? "";
    const manifest = (folder: string) => JSON.parse(readFileSync(join(root, folder, "package.json"), "utf8"));
    const own = writeFiles(join(modules, `toolbay-${platform}`), {
      "package.json": { ...manifest(`npm/${platform}`), version: manifest(".").version },
    });
    cpSync(join(modules, "toolbay", addon), join(own, addon));

    const { stdout, stderr } = await succeed(process.execPath, [join(modules, ".bin/next"), "build"], { cwd: app });
    expect(stdout + stderr).not.toMatch(/warning/i);
    renameSync(join(app, ".next/standalone"), deployed());
    renameSync(join(app, ".next/static"), deployed(".next/static"));
    rmSync(app, { recursive: true });
  }, SLOW);

  afterAll(() => rmSync(base, { recursive: true, force: true }));

  async function start(variables: object = {}) {
    const [port] = await freePorts(1);
    const env = { ...userEnv, HOSTNAME: "127.0.0.1", PORT: String(port), ...variables };
    const server = spawn(process.execPath, [deployed("server.js")], { env, stdio: ["ignore", "ignore", "pipe"] });
    const logged = text(server.stderr);
    const exited = once(server, "exit");
    const kill = async () => void (server.kill("SIGKILL") && (await exited));
    onTestFinished(async () => {
      await kill();
      expect(await logged).not.toContain("ToolbayWarning");
    });
    const url = `http://127.0.0.1:${port}`;
    await eventually(async () => expect((await fetch(`${url}/none`)).status).toBe(404));
    return { url, kill };
  }

  test.skipIf(missingChromium())("gives the model the result of a call that is approved after a restart", async () => {
    const data = scratchFolder();
    const model = await modelServer([
      { calls: [["call_refund", "refund", '{"cents":"14900"}']] },
      { text: "A supervisor has been asked." },
      { text: "Your refund is on its way." },
    ]);
    const store = join(data, "agent.db");
    const variables = { CHATS: data, TOOLBAY_STORE: store, OPENAI_BASE_URL: model.baseURL, OPENAI_API_KEY: "unused" };
    const browser = await launchChromium();
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    page.setDefaultTimeout(60_000);
    async function write(url: string, message: string) {
      await page.goto(`${url}/chat/7`, { waitUntil: "networkidle" });
      await page.getByLabel("Message").fill(message);
      await page.keyboard.press("Enter");
    }

    const first = await start(variables);
    await write(first.url, "Refund my order.");
    await page.getByRole("button", { name: "Ask a supervisor" }).click();
    await page.getByText("A supervisor has been asked.").waitFor();
    await eventually(() => expect(readFileSync(join(data, "7.json"), "utf8")).toContain("has been asked"));
    // The browser's yes approved nothing.
    expect(JSON.stringify(model.requests[1]?.input)).toMatch(/approval/);
    expect(JSON.stringify(model.requests)).not.toContain("Refunded");
    await first.kill();

    const { url } = await start(variables);
    const create = ["keys", "create", "--tenant", "acme", "--scopes", "approve", "--store", store, "--json"];
    const { key } = JSON.parse((await succeed(join(installed, "node_modules/.bin/toolbay"), create)).stdout);
    await page.goto(`${url}/approvals/`);
    await page.getByLabel("API key").waitFor();
    const api = async (path: string, method = "GET") =>
      (await fetch(`${url}/approvals/v1/${path}`, { method, headers: { authorization: `Bearer ${key}` } })).text();
    const [, id] = /"id":"(.+?)"/.exec(await api("approvals")) ?? [];
    await api(`calls/${id}/approve`, "POST");
    await eventually(async () => expect(await api(`calls/${id}`)).toContain("Refunded 14900 cents."));

    await write(url, "Any news?");
    await page.getByText("Your refund is on its way.").waitFor();
    expect(JSON.stringify(model.requests[2]?.input)).toMatch(/Refund my order.*Refunded 14900 cents\./);
  });

  test("runs a script, a sandboxed module, nodeEnv and a Zod Mini schema, with the addon of a release", async () => {
    const own = deployed("node_modules/toolbay", addon);
    renameSync(own, `${own}.away`);
    onTestFinished(() => renameSync(`${own}.away`, own));
    cpSync(join(installed, "theirs.ts"), deployed("vendor/theirs.ts"));
    const { url } = await start();
    const body = JSON.stringify({ module: "./vendor/theirs.ts", library: join(installed, "probes.tgz") });
    expect(await (await fetch(`${url}/api/sandbox`, { method: "POST", body })).text()).toBe('["/workspace","a",42]');
  });
});
