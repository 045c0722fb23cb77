// What a warm call costs in each environment. Every tool gives back its arguments.

import { execFileSync, fork, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { serve } from "@hono/node-server";
import { bindTool, component, createRuntime, httpEnv, nodeEnv, pythonEnv, tool } from "toolbay";
import { createToolHandler } from "toolbay/server";
import { printRace, race } from "./measure.mjs";

const ARGUMENTS = { city: "Lisbon", days: 3 };
const METADATA = {
  name: "echo",
  input: { type: "object", properties: { city: { type: "string" }, days: { type: "integer" } }, required: ["city"] },
};
const echo = tool({ ...METADATA, execute: (input) => input });

/** Writes an npm package and a wheel, which need nothing from a registry. */
function writePackages(folder) {
  const record = "echo-1.0.0.dist-info";
  const files = {
    "package.json": JSON.stringify({ name: "echo", version: "1.0.0", type: "module" }),
    "index.js": `import { tool } from ${JSON.stringify(import.meta.resolve("toolbay/define"))};
      export const echo = tool({ ...${JSON.stringify(METADATA)}, execute: (input) => input });`,
    "echo.py": "def echo(arguments, ctx):\n    return arguments\n",
    [`${record}/METADATA`]: "Metadata-Version: 2.1\nName: echo\nVersion: 1.0.0\n",
    [`${record}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    [`${record}/RECORD`]: "",
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  if (spawnSync("python3", ["--version"]).status !== 0) return {};
  const wheel = join(folder, "echo-1.0.0-py3-none-any.whl");
  execFileSync("python3", ["-m", "zipfile", "-c", wheel, "echo.py", record], { cwd: folder });
  return { wheel };
}

async function measure(workspace, port) {
  const { wheel } = writePackages(workspace);
  const packaged = (entry) =>
    bindTool(METADATA, { package: "echo", version: "1.0.0", entry, export: "echo" }, { from: workspace });
  const placed = {
    hostEnv: echo(),
    wasmEnv: tool({ ...METADATA, implementation: component(new URL("../guests/echo.wasm", import.meta.url)) })(),
    nodeEnv: packaged(".")({ env: nodeEnv({ workspace }) }),
    ...(wheel && { pythonEnv: packaged("echo")({ env: pythonEnv({ workspace, packages: { echo: wheel } }) }) }),
    "httpEnv, to another process on loopback": echo({ env: httpEnv({ url: `http://127.0.0.1:${port}` }) }),
  };
  const runtimes = Object.entries(placed).map(([name, entry]) => [name, createRuntime({ tools: [entry] })]);
  try {
    await Promise.all(runtimes.map(([, runtime]) => runtime.ready()));
    const request = { name: "echo", arguments: JSON.stringify(ARGUMENTS) };
    const contenders = runtimes.map(([name, runtime]) => [
      name,
      { run: () => runtime.call(request), read: (result) => result.value },
    ]);
    printRace("A warm call, one at a time", await race(Object.fromEntries(contenders), ARGUMENTS));
    if (!wheel) console.log("  pythonEnv is left out, as python3 is not installed.");
  } finally {
    await Promise.all(runtimes.map(([, runtime]) => runtime.close()));
  }
}

if (process.argv[2] === "serve") {
  const fetch = createToolHandler({ tools: [echo], authorize: () => true });
  serve({ fetch, hostname: "127.0.0.1", port: 0 }, ({ port }) => process.send(port));
  process.on("disconnect", () => process.exit());
} else {
  const folder = mkdtempSync(join(tmpdir(), "toolbay-bench-"));
  process.env.TOOLBAY_CACHE_DIR = join(folder, "cache");
  const server = fork(fileURLToPath(import.meta.url), ["serve"]);
  try {
    const [port] = await once(server, "message");
    await measure(folder, port);
  } finally {
    server.kill();
    rmSync(folder, { recursive: true, force: true });
  }
}
