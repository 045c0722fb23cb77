// Runs each benchmark in a process of its own: npm run bench [NAME...]

import { spawnSync } from "node:child_process";
import { availableParallelism, cpus } from "node:os";
import { fileURLToPath } from "node:url";

const BENCHMARKS = [
  "calls",
  "wasm",
  "startup",
  "memory",
  "scale",
  "sandbox",
  "javascript",
  "approvals",
  "quotas",
  "history",
  "search",
  "transactions",
  "recovery",
  "postgres",
  "idle",
  "queue",
  "burst",
  "scripts",
  "environments",
  "http",
  "gateway",
  "openapi",
];

/** It takes ten minutes, so it runs only by name. */
const KNOWN = [...BENCHMARKS, "soak"];

const wanted = process.argv.length > 2 ? process.argv.slice(2) : BENCHMARKS;
const unknown = wanted.find((name) => !KNOWN.includes(name));
if (unknown) {
  console.error(`There is no benchmark ${unknown}. There are ${KNOWN.join(", ")}.`);
  process.exit(2);
}

console.log(`${cpus()[0]?.model}, ${availableParallelism()} cores, Node ${process.versions.node}`);
for (const name of wanted) {
  const file = fileURLToPath(new URL(`./${name}.mjs`, import.meta.url));
  const { status } = spawnSync(process.execPath, ["--expose-gc", file], { stdio: "inherit" });
  if (status !== 0) process.exitCode = 1;
}
