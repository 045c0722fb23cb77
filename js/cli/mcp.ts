import { messageOf } from "../define/errors.js";
import type { McpServerOptions } from "../mcp/options.js";
import { TOKEN } from "../mcp/token.js";
import { log } from "../shared/terminal.js";
import {
  expectArguments,
  type Flags,
  type Invocation,
  numberFlag,
  type ServerCommand,
  UsageError,
  valueFlags,
} from "./command.js";
import { surviveStrayErrors, untilStopped } from "./lifetime.js";
import { isolate, isolatedStreams } from "./mcp-isolation.js";

const DEFAULT_PORT = 8808;

export const flags: Flags = {
  http: { type: "boolean" },
  elicit: { type: "boolean" },
  ...valueFlags("port", "store", "tenant", "user", "session", "skills"),
};

export const serve: ServerCommand["serve"] = async (invocation, print) => {
  if (invocation.positionals[0] !== "serve") throw new UsageError("Give serve and a module.");
  const [, module = ""] = expectArguments(invocation, "serve", "MODULE");
  const [port, options, store] = [portOf(invocation), optionsOf(invocation), invocation.values.store];
  const token = port === undefined ? undefined : chosenToken();
  const streams = isolatedStreams();
  if (port === undefined && !streams) return isolate();

  surviveStrayErrors(log);
  const [{ withRuntime }, { serveMcp, serveMcpHttp }] = await Promise.all([
    import("./module.js"),
    import("../mcp/index.js"),
  ]);
  return withRuntime(
    module,
    async (runtime) => {
      await runtime.ready();
      runtime.on("tool_awaiting_approval", ({ id, name }) => log(`${name} is waiting for approval, as ${id}`));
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
    },
    { store },
  );
};

function chosenToken(): string | undefined {
  const [token, [fits, rule]] = [process.env.TOOLBAY_MCP_TOKEN || undefined, TOKEN];
  if (token !== undefined && !fits(token)) throw new UsageError(`TOOLBAY_MCP_TOKEN must be ${rule}.`);
  return token;
}

/** Nothing, for stdio. */
function portOf(invocation: Invocation): number | undefined {
  const port = numberFlag(invocation, "port", 0, 65_535);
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
