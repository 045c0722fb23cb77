import { messageOf } from "../define/errors.js";
import type { McpServerOptions } from "../mcp/options.js";
import { TOKEN } from "../mcp/token.js";
import type { Runtime } from "../runtime/types.js";
import { log } from "../shared/terminal.js";
import {
  expectArguments,
  type Flags,
  type Invocation,
  portFlag,
  type ServerCommand,
  UsageError,
  valueFlags,
} from "./command.js";
import { surviveStrayErrors, untilStopped } from "./lifetime.js";
import { isConfigFile, serviceStoreOf } from "./location.js";
import { adviceForModel, approveCommand, servePage } from "./mcp-approvals.js";
import { isolate, isolatedStreams, ownStreams } from "./mcp-isolation.js";

const DEFAULT_PORT = 8808;
const LOCK_FLAGS = ["lock", "check", "json"];

export const flags: Flags = {
  http: { type: "boolean" },
  elicit: { type: "boolean" },
  check: { type: "boolean" },
  ...valueFlags("port", "store", "tenant", "user", "session", "skills", "lock", "page"),
};

export const serve: ServerCommand["serve"] = async (invocation, print) => {
  const [action] = invocation.positionals;
  if (action !== "serve" && action !== "lock")
    throw new UsageError("Give serve and a module, or lock and a config file.");
  const given = [...invocation.switches, ...Object.keys(invocation.values)];
  const stray = given.find((flag) => (action === "lock" ? !LOCK_FLAGS.includes(flag) : flag === "check"));
  if (stray) throw new UsageError(`${action} takes no --${stray}.`);
  if (action === "serve") return serveTools(invocation, print);
  const output = await (await import("./mcp-lock.js")).lock(invocation);
  await print(output);
  return output.failed ? 1 : 0;
};

const serveTools: ServerCommand["serve"] = async (invocation, print) => {
  const [, module = ""] = expectArguments(invocation, "serve", "MODULE");
  const [port, pagePort] = [portOf(invocation), portFlag(invocation, "page")];
  const token = port === undefined ? undefined : chosenToken();
  const isGateway = isConfigFile(module);
  if (pagePort !== undefined && !isGateway) throw new UsageError("--page needs a config file, such as mcp.json.");
  // A gateway runs none of the user's code in its own process.
  const streams = isGateway ? ownStreams() : isolatedStreams();
  if (port === undefined && !streams) return isolate();

  surviveStrayErrors(log);
  const gatewayStore = serviceStoreOf(invocation, module).store;
  const [{ withRuntime }, { serveMcp, serveMcpHttp }] = await Promise.all([
    import("./module.js"),
    import("../mcp/index.js"),
  ]);

  async function listen(runtime: Runtime, options: McpServerOptions): Promise<number> {
    const stopped = untilStopped(["SIGINT", "SIGTERM", "SIGHUP"], log);
    if (port === undefined) {
      const connection = serveMcp(runtime, { ...options, streams });
      const code = await Promise.race([stopped, connection.closed.then(() => 0)]);
      await connection.close();
      return code;
    }
    const server = await serveMcpHttp(runtime, { ...options, port, token });
    const [url] = server.url.split("?");
    log(`serving ${module} at ${url}`);
    const header = `Clients must send this header. It changes at each start, unless you set TOOLBAY_MCP_TOKEN.\nAuthorization: Bearer ${server.token}`;
    await print(
      token ? { text: `${url}`, json: { url } } : { text: `${url}\n\n${header}`, json: { url, token: server.token } },
    );
    await stopped;
    await server.close();
    return stopped;
  }

  const [options, store] = [optionsOf(invocation), isGateway ? gatewayStore : invocation.values.store];
  return withRuntime(
    module,
    async (runtime) => {
      await runtime.ready();
      runtime.on("tool_awaiting_approval", ({ id, name }) => {
        const advice = isGateway ? `. To approve it: ${approveCommand(id, gatewayStore)}` : "";
        log(`${name} is waiting for approval, as ${id}${advice}`);
      });
      if (!isGateway) return listen(runtime, options);
      const { tenantId } = options;
      const page =
        pagePort === undefined
          ? undefined
          : await servePage(runtime, { port: pagePort, store: gatewayStore, tenantId });
      const howToDecide = (): string => adviceForModel(page);
      return listen(runtime, { ...options, sampling: false, howToDecide }).finally(page?.close);
    },
    { store, lock: invocation.values.lock },
  );
};

function chosenToken(): string | undefined {
  const [token, [fits, rule]] = [process.env.TOOLBAY_MCP_TOKEN || undefined, TOKEN];
  if (token !== undefined && !fits(token)) throw new UsageError(`TOOLBAY_MCP_TOKEN must be ${rule}.`);
  return token;
}

/** Nothing, for stdio. */
function portOf(invocation: Invocation): number | undefined {
  const port = portFlag(invocation, "port");
  if (invocation.switches.has("http")) return port ?? DEFAULT_PORT;
  if (port !== undefined) throw new UsageError("--port needs --http.");
  return undefined;
}

function optionsOf({ values, switches }: Invocation): McpServerOptions {
  return {
    tenantId: values.tenant,
    userId: values.user,
    sessionId: values.session,
    skills: values.skills?.split(","),
    elicit: switches.has("elicit"),
    sampling: true,
    onError: (error) => log(messageOf(error).slice(0, 500)),
  };
}
