import type { Environment, PlacedTool, Runner } from "../../define/environment.js";
import type { ProcessHost } from "./process/host.js";

/** A runner whose code is loaded by its first use, which keeps `import "toolbay"` light. */
export function lazyRunner(load: () => Promise<Runner>): Runner {
  let loading: Promise<Runner> | undefined;
  const loaded = (): Promise<Runner> => {
    loading ??= load();
    return loading;
  };
  return {
    run: async (call, context) => (await loaded()).run(call, context),
    ready: async () => (await loaded()).ready?.(),
    close: async () => (await loading?.catch(() => undefined))?.close?.(),
  };
}

/** An environment whose tools share one host of child processes, which is loaded in the same way. */
export function lazyEnvironment(
  name: string,
  check: (tool: PlacedTool) => void,
  load: () => Promise<ProcessHost>,
): Environment {
  let host: Promise<ProcessHost> | undefined;
  return {
    name,
    check,
    open(tool) {
      // An environment that wraps this one may have left its check out.
      check(tool);
      return lazyRunner(async () => {
        host ??= load();
        return (await host).open(tool);
      });
    },
  };
}
