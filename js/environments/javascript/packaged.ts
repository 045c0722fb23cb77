// Runs a packaged JavaScript tool in `wasmEnv`. Its runtime entry is built by the first call, or by `runtime.ready()`.

import type { Binding } from "../../define/bind.js";
import { environmentError, isEnvironmentError } from "../../define/environment.js";
import { messageOf } from "../../define/errors.js";
import type { ToolSpec } from "../../define/types.js";
import { native, optionsWithDefaults } from "../../native/index.js";
import { jsonOf } from "../../values/arguments.js";
import { shapeOf } from "./output-shape.js";

interface Shared {
  readonly module: object;
  loading?: Promise<void> | undefined;
}

/** All the tools that one factory makes share its module. */
const modules = new WeakMap<object, Shared>();

export function inSandbox(tool: ToolSpec, binding: Binding): ToolSpec {
  const { implementation, deferred, optionsSchema } = binding;
  if (optionsSchema) optionsWithDefaults(optionsSchema, jsonOf(tool.options) ?? "{}", `Tool "${tool.name}": options`);
  const shared = modules.get(implementation) ?? { module: native().wasm.createModule() };
  modules.set(implementation, shared);

  // A load that failed is tried again next time.
  const ready = (): Promise<void> =>
    (shared.loading ??= import("./load.js")
      .then(({ loadPackaged }) => loadPackaged(shared.module, tool, binding))
      .catch((error: unknown) => {
        shared.loading = undefined;
        throw isEnvironmentError(error) ? error : environmentError("start_failed", messageOf(error), error);
      }));
  const hasInputLibrary = deferred.includes("input");
  const exported = {
    name: implementation.export,
    hasInputLibrary,
    outputShape: deferred.includes("output") ? shapeOf(tool.output) : undefined,
    // The metadata leaves out a default that depends on chance or the clock.
    hasDefaults: hasInputLibrary,
  };
  return {
    ...tool,
    work: { kind: "component", component: { from: "module", module: shared.module, export: exported } },
    lifecycle: { ready, close: async () => {} },
  };
}
