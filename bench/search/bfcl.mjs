// The single-turn sets of the Berkeley Function Calling Leaderboard, fetched from PyPI. It needs pip.

import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const PACKAGE = "bfcl-eval==2026.3.23";
const SETS = ["simple_python", "multiple", "live_simple", "live_multiple"];
const TYPES = { dict: "object", float: "number", tuple: "array", any: undefined };

/** Its schemas use Python's names for types, and some have defaults that don't fit. */
function toJsonSchema({ type, description, enum: choices, properties, items, required }) {
  const converted = Object.entries(properties ?? {}).map(([name, property]) => [name, toJsonSchema(property)]);
  return {
    type: type in TYPES ? TYPES[type] : type,
    description,
    enum: choices,
    properties: properties && Object.fromEntries(converted),
    items: items && toJsonSchema(items),
    required: Array.isArray(required) ? required : undefined,
  };
}

/** Every tool, of which the first with a name counts, and each user's request with the one tool that answers it. */
export function fetchBfcl() {
  const folder = mkdtempSync(join(tmpdir(), "toolbay-bfcl-"));
  const python = (...args) => execFileSync("python3", ["-m", ...args], { cwd: folder });
  const read = (path) =>
    readFileSync(join(folder, "bfcl_eval/data", path), "utf8")
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  const [tools, queries] = [new Map(), []];
  try {
    python("pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", PACKAGE);
    python("zipfile", "--extract", readdirSync(folder)[0], ".");
    for (const set of SETS) {
      const answers = read(`possible_answer/BFCL_v4_${set}.json`);
      for (const [at, entry] of read(`BFCL_v4_${set}.json`).entries()) {
        for (const { name, description, parameters } of entry.function) {
          if (!tools.has(name)) tools.set(name, { name, description, input: toJsonSchema(parameters) });
        }
        const said = entry.question[0].filter(({ role }) => role === "user").map(({ content }) => content);
        queries.push({ text: said.join(" "), answer: Object.keys(answers[at].ground_truth[0])[0] });
      }
    }
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
  return { tools: [...tools.values()], queries };
}
