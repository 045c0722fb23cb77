// Reports the public API of the last build. It rewrites api/, or the folder that it is given.

import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { createJiti } from "jiti";
import { typesReport } from "./api-types.mjs";
import { root } from "./toolchain.mjs";

/** dist/ is bundled, so what a module keeps to itself is read from its source. */
const source = createJiti(pathToFileURL(join(root, "js/index.ts")).href, { fsCache: false });

async function cliReport() {
  const help = (/** @type {string[]} */ ...flags) =>
    execFileSync(process.execPath, [join(root, "dist/cli/bin.js"), "--help", ...flags], { encoding: "utf8" });
  /** @type {Record<string, { usage: string[] }>} */
  const commands = JSON.parse(help("--json"));
  const sections = Object.entries(commands).map(async ([name, { usage }]) => {
    /** @type {import("../js/cli/command.js").Command} */
    const { flags } = await source.import(`./cli/${name}.ts`);
    const lines = Object.entries(flags).map(([flag, config]) => `  --${flag} ${JSON.stringify(config)}`);
    return [...usage.map((form) => `toolbay ${name} ${form}`), ...lines.sort()].join("\n");
  });
  const general = help().match(/toolbay [a-z].*/g) ?? [];
  return [...general, ...(await Promise.all(sections))].sort().join("\n\n");
}

async function httpReport() {
  /** @type {typeof import("../js/server/http/openapi.js")} */
  const { openApi } = await source.import("./server/http/openapi.ts");
  const isProse = (/** @type {string} */ key) => key === "description" || key === "summary";
  return JSON.stringify(openApi(), (key, value) => (isProse(key) && typeof value === "string" ? undefined : value), 2);
}

const [folder = join(root, "api")] = process.argv.slice(2);
const reports = { "types.txt": typesReport(), "cli.txt": await cliReport(), "http.json": await httpReport() };
mkdirSync(folder, { recursive: true });
for (const [name, text] of Object.entries(reports)) writeFileSync(join(folder, name), `${text}\n`);
