import { parseArgs } from "node:util";
import { messageOf } from "../define/errors.js";
import { codeOf } from "../shared/errors.js";
import { stringifyExactly } from "../shared/exact-json.js";
import { ownVersion } from "../shared/own-package.js";
import { printable, table } from "../shared/terminal.js";
import { type Command, type Flags, type Invocation, type Output, type ServerCommand, UsageError } from "./command.js";
import { uncaughtFailure } from "./lifetime.js";

interface Listed {
  readonly load: () => Promise<Command | ServerCommand>;
  readonly summary: string;
  readonly usage: readonly string[];
}

/** Each command is a module beside this one, loaded when it is used. */
const COMMANDS: Readonly<Record<string, Listed>> = {
  list: {
    load: () => import("./list.js"),
    summary: "List a module's tools",
    usage: ["MODULE"],
  },
  call: {
    load: () => import("./call.js"),
    summary: "Call a tool, and print what the model would get",
    usage: ["MODULE NAME [ARGS] [--approve] [--tenant T] [--user U] [--session S]"],
  },
  check: {
    load: () => import("./check.js"),
    summary: "Say what a provider would refuse or lose",
    usage: ["MODULE [--provider P] [--strict]"],
  },
  new: {
    load: () => import("./new.js"),
    summary: "Write a wasm tool to start from",
    usage: ["--lang rust|python|typescript DIR"],
  },
  inspect: {
    load: () => import("./inspect.js"),
    summary: "Show a component's tool, imports and needs",
    usage: ["FILE.wasm"],
  },
  build: {
    load: () => import("./build.js"),
    summary: "Write a tool library's client entry, or build a module for the sandbox",
    usage: ["[DIR]", "--wasm MODULE --out FILE.wasm"],
  },
  mcp: {
    load: () => import("./mcp.js"),
    summary: "Serve tools to an MCP client, or pin those of a config file's servers",
    usage: [
      "serve MODULE [--http [--port N]] [--store FILE|URL] [--elicit] [--skills A,B] [--tenant T] [--user U] [--session S]",
      "serve CONFIG [--lock LOCK] [--page PORT], and the flags above",
      "lock CONFIG [--lock LOCK] [--check]",
    ],
  },
  serve: {
    load: () => import("./serve.js"),
    summary: "Serve a module's tools, approvals and runs over HTTP",
    usage: [
      "MODULE [--port N] [--host H] [--store STORE] [--artifacts PLACE] [--journal all] [--rate N] [--body-bytes N] [--queued-runs N] [--concurrency N] [--lease SECONDS] [--grace SECONDS] [--lock LOCK]",
    ],
  },
  worker: {
    load: () => import("./worker.js"),
    summary: "Work on the runs that servers have queued",
    usage: [
      "MODULE [--store STORE] [--artifacts PLACE] [--journal all] [--concurrency N] [--lease SECONDS] [--grace SECONDS]",
    ],
  },
  keys: {
    load: () => import("./keys.js"),
    summary: "Make, list and revoke a server's API keys",
    usage: [
      "create [--store STORE] [--tenant T] [--user U] [--name NAME] [--scopes SCOPES]",
      "list [--store STORE] [--tenant T] [--user U]",
      "revoke ID [--store STORE]",
    ],
  },
  approvals: {
    load: () => import("./approvals.js"),
    summary: "List and decide the calls that wait in a store",
    usage: [
      "list [--store FILE|URL] [--tenant T] [--user U] [--session S] [FILTERS]",
      "show ID [--store FILE|URL] [--tenant T] [--user U] [--session S]",
      "approve ID [--store FILE|URL] [--by NAME] [--input ARGS] [--remember session|user] [--same FIELDS] [--any-input] [--for SECONDS] [--tenant T] [--user U] [--session S]",
      "deny ID [--store FILE|URL] [--by NAME] [--reason TEXT] [--tenant T] [--user U] [--session S]",
      "standing [--store FILE|URL] [--tenant T] [--user U] [--session S]",
      "revoke STANDING_ID [--store FILE|URL] [--tenant T] [--user U] [--session S]",
    ],
  },
  calls: {
    load: () => import("./calls.js"),
    summary: "Search or export the calls in a store",
    usage: ["[--store FILE|URL] [--tenant T] [--user U] [--session S] [FILTERS] [--jsonl]"],
  },
  quotas: {
    load: () => import("./quotas.js"),
    summary: "Show how much of a module's quotas a caller has used",
    usage: ["MODULE [--store STORE] [--tenant T] [--user U] [--session S] [--run R]"],
  },
};

const USAGE = ["toolbay COMMAND [ARGUMENTS]", "toolbay help [COMMAND]", "toolbay version"];

const TERMS: Readonly<Record<string, string>> = {
  MODULE:
    "A JavaScript or TypeScript file that exports tools, a runtime, an agent, a brick or a structure. Or a CONFIG",
  CONFIG: "A .json file that lists MCP servers, as Claude Desktop, Claude Code, Cursor and VS Code write it",
  LOCK: "The file of pinned definitions. By default toolbay.lock.json beside mcp.json, or NAME.toolbay.lock.json",
  STORE: "A SQLite file or a postgres:// URL. By default $TOOLBAY_STORE, or else toolbay.db",
  "FILE|URL": "A SQLite file or a postgres:// URL. For approvals, calls and a config file, by default $TOOLBAY_STORE",
  PLACE: "A folder or an s3:// URL, for large results",
  SCOPES: "One or more of call, approve and users, with commas between. By default call",
  FILTERS:
    "--name TOOL, --status S, --text TEXT, --run R, --parent ID, --decided, --decided-by NAME, --since TIME, --until TIME, --order newest|oldest, --limit N, --cursor C",
  ARGS: "JSON text, @FILE to read it from a file, or - for standard input",
};

const FLAGS = {
  json: { type: "boolean" },
  help: { type: "boolean", short: "h" },
  version: { type: "boolean", short: "v" },
} as const;

function help(name?: string): Output {
  const command = name === undefined ? undefined : COMMANDS[name];
  const usage = command?.usage.map((form) => `toolbay ${name} ${form}`) ?? USAGE;
  const commands = Object.entries(COMMANDS).map(([each, { summary }]) => ["", each, summary]);
  const terms = Object.entries(TERMS).filter(([term]) => usage.some((form) => form.includes(term)));
  const flags = [
    ["--json", "Print JSON"],
    ["--help", command ? "Show this" : "Show this, or a command's arguments"],
    ["--version", "Show the version"],
  ];
  const text = [
    `Usage: ${usage.join("\n       ")}`,
    command ? `${command.summary}.` : table(commands),
    table([...terms, ...flags].map((row) => ["", ...row])),
    "Exits 0 when it worked, 1 when it failed and 2 for a usage error.",
  ].join("\n\n");
  return { text, json: command ? { [name as string]: command } : COMMANDS };
}

function version(): Output {
  const number = ownVersion();
  return { text: number, json: { version: number } };
}

function parse(args: string[], flags: Flags | undefined): Invocation {
  try {
    const options: Flags = { ...FLAGS, ...flags };
    const { positionals, tokens } = parseArgs({ args, allowPositionals: true, tokens: true, options });
    const [values, switches] = [{} as Record<string, string>, new Set<string>()];
    for (const { name, value } of tokens.filter((token) => token.kind === "option")) {
      if (value === "") throw new Error(`--${name} needs a value`);
      // Only the last would count.
      if (name in values) throw new Error(`--${name} is given twice`);
      if (value === undefined) switches.add(name);
      else values[name] = value;
    }
    return { positionals: positionals.slice(1), values, switches };
  } catch (error) {
    const advice = flags ? "" : " A command's flags go after its name.";
    throw new UsageError(`${messageOf(error).replace(/\. To specify.*/s, "")}.${advice}`);
  }
}

/** Gives a command's answer, or the exit code of one that has printed for itself. */
async function run(
  args: string[],
  name: string | undefined,
  show: (output: Output) => Promise<unknown>,
): Promise<Output | number> {
  if (name !== undefined && !Object.hasOwn(COMMANDS, name)) {
    throw new UsageError(`There is no command ${JSON.stringify(name)}. There are ${Object.keys(COMMANDS).join(", ")}.`);
  }
  const command = name === undefined ? undefined : await COMMANDS[name]?.load();
  const invocation = parse(args, command?.flags);
  if (invocation.switches.has("help")) return help(name);
  if (invocation.switches.has("version")) return version();
  if (!command) throw new UsageError(`Give a command.\n\n${help().text}`);
  return "serve" in command ? command.serve(invocation, show) : command.run(invocation);
}

/** Runs the CLI, and resolves to its exit code once its output is written. */
export async function main(given: string[]): Promise<number> {
  // In `npx --no toolbay --help`, npx takes the flag for its own.
  const args = given[0] === "help" || given[0] === "version" ? [`--${given[0]}`, ...given.slice(1)] : given;
  // A command's own flags may take values, so only the shared ones can come before it.
  const first = args.find((arg) => !/^(--(json|help|version)|-[hv])$/.test(arg));
  const name = first?.startsWith("-") ? undefined : first;
  const asJson = args.includes("--json");
  // Whatever the user's module prints goes to stderr, so that stdout holds only the answer.
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr);
  process.stdout.on("error", () => {});
  const print = (text: string): Promise<unknown> => new Promise((done) => write(`${printable(text)}\n`, done));
  const show = ({ json, text }: Output): Promise<unknown> => print(asJson ? stringifyExactly(json, 2) : text);
  const stray = uncaughtFailure();

  try {
    const output = await Promise.race([run(args, name, show), stray]);
    if (typeof output === "number") return output;
    await show(output);
    return output.failed ? 1 : 0;
  } catch (error) {
    const message = messageOf(error);
    const misused = error instanceof UsageError;
    const advice =
      misused && name !== undefined ? `\nSee: toolbay ${Object.hasOwn(COMMANDS, name) ? `${name} --` : ""}help` : "";
    const code = codeOf(error);
    if (asJson)
      await print(
        JSON.stringify({ error: { code: typeof code === "string" ? code : "failed", message } }, undefined, 2),
      );
    process.stderr.write(`toolbay: ${printable(message)}${advice}\n`);
    return misused ? 2 : 1;
  }
}
