// The commands in `sh` snippets: whether they exist, and running them as a reader would.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { exec, root } from "../runtime.js";
import { read, type Snippet } from "./markdown.js";

export interface Command {
  readonly text: string;
  readonly place: string;
  /** Fields of the JSON that it prints, from a comment such as `# { "status": "ok", … }` on the next line. */
  readonly stated: object | undefined;
}

export function commandsOf({ code, place }: Snippet): Command[] {
  const commands = code.replaceAll("\\\n", "").matchAll(/^([^#\n].*?)(?: +# .*)?$(?:\n# (\{.*))?/gm);
  return Array.from(commands, ([, text = "", stated]) => ({
    text,
    place,
    stated: stated && JSON.parse(stated.replace(/"\w+": "…", |, …/g, "")),
  }));
}

const USAGES = Array.from(
  read("api/cli.txt").matchAll(/^toolbay ((?:[a-z]+(?: |$))+)(.*)/gm),
  ({ 1: words = "", 2: rest = "", index, input }) => {
    // `[FILTERS]` stands for flags that are listed only beneath the usage.
    const named = rest.includes("[FILTERS]") ? input.slice(index).split("\n\n")[0] : rest;
    return { words: words.trim().split(" "), flags: [...(named?.match(/--[a-z-]+/g) ?? []), "--help", "--json"] };
  },
);

/** Whether the CLI has the command and the flags that come after `toolbay`. A first word alone names a group. */
export function cliHas(line: string): boolean {
  const given = line.split(" ");
  return USAGES.some(
    ({ words, flags }) =>
      words.every((word, index) => (given[index] ?? word) === word) &&
      given.every((word) => !word.startsWith("--") || flags.includes(word)),
  );
}

const manifest = JSON.parse(read("package.json"));
const packages = { toolbay: "", ...manifest.dependencies, ...manifest.devDependencies };
/** What installs Toolbay itself, as __test__/package/installs.test.ts does. */
const OWN_INSTALL = [`./toolbay-${manifest.version}.tgz`, "--allow-git=root", "git+REPOSITORY_URL"];

/** Commands that build, test or install. They take minutes or need a registry, so only what they name is checked. */
const NAMED: [pattern: RegExp, exists: (name: string) => boolean][] = [
  [/^npm (?:run |(?=start|test))(\S+)/, (script) => script in manifest.scripts],
  [/^npm install (.+)/, (names) => names.split(" ").every((name) => name in packages || OWN_INSTALL.includes(name))],
  [/^node ((?:scripts|bench|fuzz)\/\S+)/, (path) => existsSync(join(root, path))],
  [/^cargo run .*--example (\S+)/, (name) => existsSync(join(root, `crates/toolbay-grpc/examples/${name}.rs`))],
];

/** Whether what a command names exists, as far as can be told without running it. */
export function namesExist({ text }: Command): boolean {
  const cli = /(?:^|npx (?:--no )?)toolbay (.*)/.exec(text)?.[1];
  if (cli !== undefined) return cliHas(cli);
  return NAMED.every(([pattern, exists]) => {
    const name = pattern.exec(text)?.[1];
    return name === undefined || exists(name);
  });
}

const SERVES = /toolbay (serve|mcp serve .*--http)/;

/** A terminal, whose reader sets `$URL`, `$KEY`, `$APPROVER_KEY`, `$KEY_ID` and `$ID` from what is printed. Servers take any free port. */
export function terminal(cwd: string, variables: object): (command: Command) => Promise<string> {
  const env: Record<string, string> = { ...variables };

  let stop: (() => Promise<void>) | undefined;

  /** Stops the previous server first, as a reader would to free its port. */
  async function serve(text: string): Promise<string> {
    await stop?.();
    const server = spawn("sh", ["-c", `exec ${text.replace(/ --port \d+/, "")} --port 0`], { cwd, env });
    const ended = once(server, "exit");
    stop = async () => {
      server.kill();
      await ended;
    };
    onTestFinished(stop);
    let printed = "";
    for (const stream of [server.stdout, server.stderr]) stream.on("data", (chunk) => (printed += chunk));
    await vi.waitUntil(() => /http:\S+\s/.test(printed) || server.exitCode !== null, { timeout: 50_000 });
    expect(server.exitCode, `${text}\n${printed}`).toBe(null);
    env.URL = /http:\/\/127\.0\.0\.1:\d+/.exec(printed)?.[0] ?? "";
    return printed;
  }

  async function run({ text, place, stated }: Command): Promise<string> {
    if (text.startsWith("curl"))
      expect(text, `${place}: curl may reach only the page's server`).toMatch(/^curl \$URL\//);
    const { code, stdout, stderr } = await exec("sh", ["-uc", text], { cwd, env });
    expect(code, `${place}: ${text}\n${stdout}${stderr}`).toBe(0);
    if (stated) expect(JSON.parse(stdout), `${place}: ${text}`).toMatchObject(stated);
    return stdout + stderr;
  }

  return async (command) => {
    const { text, stated } = command;
    if (NAMED.some(([pattern]) => pattern.test(text))) return "";
    // A status may take a moment to become what the page shows, so a GET is repeated until it does.
    const isPoll = stated !== undefined && /^curl (?!.* -[dX] )/.test(text);
    const printed = await (SERVES.test(text)
      ? serve(text)
      : isPoll
        ? vi.waitFor(() => run(command), { timeout: 30_000, interval: 100 })
        : run(command));
    const [key, keyId] = /\btb_([\da-f]+)_\w+/.exec(printed) ?? [];
    const approverKey = printed.match(/\btb_\w+/g)?.[1];
    const id = /"id": ?"([^"]+)"/.exec(printed)?.[1];
    Object.assign(
      env,
      key && { KEY: key, KEY_ID: keyId },
      approverKey && { APPROVER_KEY: approverKey },
      id && { ID: id },
    );
    return printed;
  };
}
