import type { Runner } from "../define/environment.js";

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
