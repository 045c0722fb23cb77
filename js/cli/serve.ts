import { messageOf } from "../define/errors.js";
import { loadSdk } from "../runtime/ai-sdk.js";
import { createApiHandler } from "../server/api-handler.js";
import { keysOf } from "../server/auth/keys.js";
import { listen } from "../server/http/listen.js";
import { isPostgres } from "../server/options.js";
import { log } from "../shared/terminal.js";
import { expectArguments, type Flags, numberFlag, portFlag, type ServerCommand, valueFlags } from "./command.js";
import { storeName } from "./location.js";
import { SERVICE_FLAGS, withService } from "./service.js";

const DEFAULT_PORT = 8787;
const LOOPBACK = "127.0.0.1";
/** How long the last responses get to be sent, once all work has ended. */
const FLUSH_MS = 3000;

export const flags: Flags = {
  ...SERVICE_FLAGS,
  ...valueFlags("port", "host", "rate", "body-bytes", "queued-runs", "lock"),
};

export const serve: ServerCommand["serve"] = async (invocation, print) => {
  expectArguments(invocation, "MODULE");
  const { host = LOOPBACK } = invocation.values;
  const port = portFlag(invocation, "port") ?? DEFAULT_PORT;
  const requestLimits = {
    requestsPerSecond: numberFlag(invocation, "rate", 1, 1e9),
    bodyBytes: numberFlag(invocation, "body-bytes", 1, 2 ** 28),
    queuedRuns: numberFlag(invocation, "queued-runs", 1, 1e9),
  };

  return withService(invocation, async (service) => {
    const { runtime, agent, store, limits, graceMs, stopped, report } = service;
    const workers = isPostgres(store);
    const options = { workers, appCalls: false, limits: { ...limits, ...requestLimits }, onError: report };
    const served = await agent();
    if (served && !workers) await loadSdk().catch((error) => log(`runs will fail. ${messageOf(error)}`));
    const api = createApiHandler(served ?? runtime, options);
    const { url, stop, disconnect } = await listen(api.fetch, host, port);
    // Only now, so that a port that is taken doesn't lose the first keys, which are shown only once.
    const first = await keysOf(runtime).createFirst();
    log(`serving ${invocation.positionals[0]}, from ${storeName(store)}`);
    if (served && workers) log("runs will wait in the queue until `toolbay worker` is up");
    const [key, approverKey] = [first?.caller.key, first?.approver.key];
    const keys = [
      `The key that makes calls, for your agent:\n${key}`,
      `The key that approves them, for a person. Sign in with it at that address:\n${approverKey}`,
      "They are shown only once. Make others on the same store with: toolbay keys create",
    ];
    await print({ json: { url, key, approverKey }, text: [url, ...(first ? keys : [])].join("\n\n") });

    await stopped;
    stop();
    await api.close({ graceMs });
    await service.close();
    await disconnect(FLUSH_MS);
  });
};
