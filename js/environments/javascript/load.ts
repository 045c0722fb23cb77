// From what an app names to a module that is ready to be called.

import type { Binding } from "../../define/bind.js";
import { environmentError } from "../../define/environment.js";
import { badDefinition, ToolbayError } from "../../define/errors.js";
import type { ToolFactory, ToolSpec } from "../../define/types.js";
import { native, wire } from "../../native/index.js";
import type { Base } from "../../packaged/load.js";
import { Bridge } from "../../runtime/bridge/bridge.js";
import { wholeMs } from "../../runtime/options.js";
import { locate } from "../../runtime/register.js";
import type { Limits } from "../../runtime/types.js";
import { createLock } from "../../shared/lock.js";
import { type Build, cacheBuild, cachedBuild } from "./cache.js";
import { type Described, factoriesOf, readDescription } from "./description.js";
import { snapshot } from "./engine.js";
import { withAuthorsLines } from "./line-table.js";
import { findTarget, packagedTarget, type Target } from "./target.js";

type LoadLimits = Pick<Limits, "componentBytes" | "compileMs" | "memoryBytes">;

/** How much of each end of what a module throws is kept. */
const SHOWN = 1000;

/** Builds take turns, so that the second of two equal ones comes from the cache. */
const inTurn = createLock();

export async function loadFactories(
  source: string | URL,
  from: Base,
  limits: LoadLimits,
): Promise<Record<string, ToolFactory>> {
  const [target, module] = [findTarget(source, from), native().wasm.createModule()];
  const description =
    typeof target === "string"
      ? await compile(module, target, limits, true)
      : (await loadTarget(module, target, limits)).description;
  return factoriesOf(readDescription(description, String(source)), module);
}

/** A module's component, and the names of its tools. It throws whatever loading the component would. */
export async function buildComponent(source: string): Promise<{ bytes: Uint8Array; exports: string[] }> {
  const [target, module] = [findTarget(source, undefined), native().wasm.createModule()];
  if (typeof target === "string") throw environmentError("package_unavailable", `${source} is built already.`);
  const { bytes, description } = await loadTarget(module, target, {});
  return { bytes, exports: Object.keys(factoriesOf(readDescription(description, source), module)) };
}

export async function loadPackaged(module: object, tool: ToolSpec, { implementation, from }: Binding): Promise<void> {
  const target = packagedTarget(implementation, from);
  // Calls start as soon as `module` has a component, so it gets one only after the check.
  const { bytes, description } = await loadTarget(native().wasm.createModule(), target, {});
  const own = readDescription(description, target.label).find((each) => each.export === implementation.export);
  checkPackaged(tool, own, `${target.label} exports no tool named "${implementation.export}".`);
  await compile(module, bytes, {}, false);
}

function checkPackaged({ name, needsApproval }: ToolSpec, own: Described | undefined, ifMissing: string): void {
  if (!own) throw environmentError("package_unavailable", ifMissing);
  if (own.problem !== undefined) throw badDefinition(name, "env", String(own.problem));
  if (own.needsApproval && needsApproval === false) {
    throw environmentError(
      "placement",
      `Tool "${name}" needs approval by its implementation's rules, but its metadata doesn't say so. ` +
        "Run toolbay build in the library again, or add needsApproval: true to the metadata.",
    );
  }
}

async function loadTarget(module: object, target: Target, limits: LoadLimits): Promise<Build> {
  const fromCache = async (): Promise<Build | undefined> => {
    const cached = cachedBuild(target);
    if (cached) await compile(module, cached.bytes, limits, false);
    return cached;
  };
  return (await fromCache()) ?? inTurn(async () => (await fromCache()) ?? build(module, target, limits));
}

async function build(module: object, target: Target, limits: LoadLimits): Promise<Build> {
  const { code, lines, answers } = await (await import("./bundle/index.js")).bundleInChild(target, limits.compileMs);
  try {
    const bytes = await snapshot(code, limits);
    const built = { bytes, description: await compile(module, bytes, limits, true) };
    cacheBuild(target, answers, built);
    return built;
  } catch (error) {
    // The engine knows the module only as a bundle with no name.
    if (!(error instanceof ToolbayError)) throw error;
    const { code, message, details } = error;
    const shown = message.length > 2 * SHOWN ? `${message.slice(0, SHOWN)} … ${message.slice(-SHOWN)}` : message;
    throw new ToolbayError(code, `${target.label}: ${withAuthorsLines(shown, lines)}`, { details });
  }
}

/** Gives `module` its component, from a file or from bytes. With `describe`, it resolves to the module's description. */
function compile(module: object, from: string | Uint8Array, limits: LoadLimits, describe: boolean): Promise<string> {
  const { source, bytes } = locate(
    typeof from === "string" ? { from: "file", location: from } : { from: "bytes", bytes: from },
  );
  const bridge = new Bridge({ limits: wholeMs(limits) });
  const { loadModule } = bridge.native.wasm;
  return bridge.operate((token) => loadModule(bridge.runtimeId, token, module, wire(source), bytes, describe));
}
