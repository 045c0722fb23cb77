// GitHub's whole OpenAPI document to a ready runtime, in a new process. The document is fetched from npm.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { median } from "./measure.mjs";

const PACKAGE = "@octokit/openapi@24.0.0";
const DOCUMENT = "package/generated/api.github.com.json";
const RUNS = 5;

async function load(path) {
  const started = performance.now();
  const [{ createRuntime }, { openApiTools }] = await Promise.all([import("toolbay"), import("toolbay/openapi")]);
  const tools = await openApiTools(path, { baseUrl: "http://127.0.0.1" });
  const runtime = createRuntime({ tools });
  await runtime.ready();
  const ms = performance.now() - started;
  console.log(JSON.stringify({ tools: tools.length, ms, mib: process.resourceUsage().maxRSS / 1024 }));
  await runtime.close();
}

function measure() {
  const folder = mkdtempSync(join(tmpdir(), "toolbay-bench-"));
  const run = (program, ...args) => execFileSync(program, args, { cwd: folder, encoding: "utf8" });
  try {
    run("tar", "-xzf", run("npm", "pack", "--silent", PACKAGE).trim(), DOCUMENT);
    const runs = Array.from({ length: RUNS }, () =>
      JSON.parse(run(process.execPath, fileURLToPath(import.meta.url), DOCUMENT)),
    );
    const middle = (field) => Math.round(median(runs.map((each) => each[field])));
    console.log("\nGitHub's OpenAPI document to a ready runtime, imports included (target: 3 s and 500 MiB)");
    console.log(`  ${middle("tools")} tools in ${middle("ms")} ms, with a peak of ${middle("mib")} MiB`);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

if (process.argv[2]) await load(process.argv[2]);
else measure();
