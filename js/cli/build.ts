import { mkdirSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { build } from "../packaged/build/index.js";
import { oneLine } from "../shared/terminal.js";
import { expectArguments, type Flags, type Invocation, type Output, UsageError, valueFlags } from "./command.js";

export const flags: Flags = valueFlags("wasm", "out");

export function run(invocation: Invocation): Promise<Output> {
  const { wasm, out } = invocation.values;
  if (wasm === undefined && out === undefined) return buildLibrary(invocation);
  expectArguments(invocation);
  if (wasm === undefined || out === undefined) throw new UsageError("Give both --wasm MODULE and --out FILE.");
  // It is how `loadSandboxed` knows a built file, and keeps a slip from writing over a source.
  if (!/\.wasm$/i.test(out)) throw new UsageError("--out takes a file whose name ends in .wasm.");
  return buildModule(wasm, out);
}

async function buildModule(module: string, out: string): Promise<Output> {
  const { bytes, exports } = await (await import("../environments/javascript/load.js")).buildComponent(module);
  const file = resolve(out);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, bytes);
  return { json: { file, exports }, text: oneLine(`Wrote ${out} with ${exports.join(", ")}.`) };
}

async function buildLibrary(invocation: Invocation): Promise<Output> {
  const [folder = "."] = expectArguments(invocation, "[DIR]");
  if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    throw new UsageError(`There is no folder ${folder}.`);
  // The library's code, and its schema library's exporter, see the same folder as under `npm run build`.
  process.chdir(folder);
  const report = await build(realpathSync("."));
  const lines = [
    ...report.entries.map(
      ({ files, tools }) => `Wrote ${files.join(", ")} with ${tools.map((tool) => tool.export).join(", ")}.`,
    ),
    ...report.warnings.map((warning) => `Warning: ${warning}`),
  ];
  return { json: report, text: lines.map(oneLine).join("\n") };
}
