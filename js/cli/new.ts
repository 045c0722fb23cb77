import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { installedPackage } from "../packaged/load.js";
import { ownPath } from "../shared/own-package.js";
import { type Command, expectArguments, type Flags, UsageError, valueFlags } from "./command.js";

/** What the templates call their tool. */
const PLACEHOLDER = "my_tool";
const VENV = process.platform === "win32" ? ".venv\\Scripts\\" : ".venv/bin/";

/** `copies` come from this package, so that the project builds wherever it is moved. */
const LANGUAGES = {
  rust: {
    copies: ["wit", "crates/toolbay-guest/Cargo.toml", "crates/toolbay-guest/src"],
    setup: ["rustup target add wasm32-wasip2"],
    build: "cargo build --release --target wasm32-wasip2",
    output: `target/wasm32-wasip2/release/${PLACEHOLDER}.wasm`,
  },
  python: {
    copies: ["wit"],
    setup: [
      `${process.platform === "win32" ? "python" : "python3"} -m venv .venv`,
      `${VENV}pip install -r requirements.txt`,
    ],
    build: `${VENV}componentize-py -d wit -d world.wit -w local:tool/described-tool componentize app -o ${PLACEHOLDER}.wasm`,
    output: `${PLACEHOLDER}.wasm`,
  },
  typescript: {
    copies: [],
    setup: ["npm install"],
    build: `npx --no toolbay build --wasm src/index.ts --out ${PLACEHOLDER}.wasm`,
    output: `${PLACEHOLDER}.wasm`,
  },
};

export const flags: Flags = valueFlags("lang");

export const run: Command["run"] = async (invocation) => {
  const [given = ""] = expectArguments(invocation, "DIR");
  const { lang } = invocation.values;
  if (lang !== "rust" && lang !== "python" && lang !== "typescript") {
    throw new UsageError("Give --lang rust or --lang python or --lang typescript.");
  }
  const directory = resolve(given);
  const existing = statSync(directory, { throwIfNoEntry: false });
  if (existing && (!existing.isDirectory() || readdirSync(directory).length > 0)) {
    throw new Error(`${given} already exists. Give a new or empty folder.`);
  }

  const name = toolName(basename(directory));
  const named = (text: string): string => text.replaceAll(PLACEHOLDER, name);
  const { copies, setup, ...made } = LANGUAGES[lang];
  const [build, output] = [
    named(made.build).replace(/^npx --no toolbay/, () => ownCommand(directory)),
    named(made.output),
  ];
  const load = (path: string): string =>
    lang === "typescript"
      ? `(await loadSandboxed(${JSON.stringify(path)})).countWords`
      : `await loadComponent(${JSON.stringify(path)})`;
  const template = ownPath(`templates/${lang}`);
  const files = new Map([
    // npm leaves .gitignore files out of a package.
    ...read(template, ".").map(([path, text]) => [path === "gitignore" ? ".gitignore" : path, named(text)] as const),
    ...copies.flatMap((path) => read(ownPath(), path)),
    [
      "README.md",
      readme(name, [...setup, build], lang === "typescript" ? "loadSandboxed" : "loadComponent", load(output)),
    ],
  ]);
  for (const [path, text] of files) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), text, { flag: "wx" });
  }

  const text = [
    `Wrote the tool ${name} to ${given}. In that folder, build it with:`,
    [...setup, build].map((command) => `  ${command}`).join("\n"),
    "Then load it with:",
    `  ${load(join(given, output))}`,
  ].join("\n\n");
  return { text, json: { name, directory, setup, build, component: join(directory, output) } };
};

/** Where Toolbay isn't installed at or above the project, `npx` can't find it. `--no` keeps it from downloading another. */
function ownCommand(directory: string): string {
  const isInstalled = installedPackage("toolbay", directory) !== undefined;
  return isInstalled ? "npx --no toolbay" : `node ${JSON.stringify(ownPath("dist/cli/bin.js"))}`;
}

/** A name that cargo, a shell and every provider accept. */
function toolName(folder: string): string {
  const words = folder.toLowerCase().match(/[a-z\d]+/g);
  const name = words?.join("_").slice(0, 48) ?? PLACEHOLDER;
  return /^(\d|toolbay_guest$)/.test(name) ? `tool_${name}` : name;
}

/** The path and text of each file at or beneath `path`. */
function read(root: string, path: string): (readonly [string, string])[] {
  const source = join(root, path);
  if (!statSync(source).isDirectory()) return [[path, readFileSync(source, "utf8")]];
  return readdirSync(source).flatMap((child) => read(root, join(path, child)));
}

function readme(name: string, commands: readonly string[], loader: string, load: string): string {
  return `# ${name}

A tool for Toolbay, as a WebAssembly component. Build it:

\`\`\`sh
${commands.join("\n")}
\`\`\`

Call it:

\`\`\`js
import { createRuntime, ${loader} } from "toolbay";

const runtime = createRuntime({ tools: [${load}] });
console.log(await runtime.call({ name: "${name}", arguments: { text: "one two three" } }));
\`\`\`
`;
}
