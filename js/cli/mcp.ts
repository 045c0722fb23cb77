import { messageOf } from "../define/errors.js";
import type { McpServerOptions } from "../mcp/options.js";
import { TOKEN } from "../mcp/token.js";
import { log } from "../shared/terminal.js";
import { expectArguments, type Invocation, numberFlag, type ServerCommand, stringFlag, UsageError } from "./command.js";
import { surviveStrayErrors, untilStopped } from "./lifetime.js";
import { isolate, isolatedStreams } from "./mcp-isolation.js";

const DEFAULT_PORT = 8808;

export const flags: ServerCommand["flags"] = {
  http: { type: "boolean" },
  port: { type: "string" },
  store: { type: "string" },
  tenant: { type: "string" },
  user: { type: "string" },
  session: { type: "string" },
  skills: { type: "string" },
  elicit: { type: "boolean" },
};

export const serve: ServerCommand["serve"] = async (invocation, print) => {
  if (invocation.positionals[0] !== "serve") throw new UsageError("Give serve and a module.");
  expectArguments(invocation, "serve", "MODULE");
  const [, module = ""] = invocation.positionals;
  const [port, options, store] = [portOf(invocation), optionsOf(invocation), stringFlag(invocation, "store")];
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
  if (invocation.flags.http) return port ?? DEFAULT_PORT;
  if (port !== undefined) throw new UsageError("--port needs --http.");
  return undefined;
}

function optionsOf(invocation: Invocation): McpServerOptions {
  const [tenantId, userId, sessionId, skills] = ["tenant", "user", "session", "skills"].map((flag) =>
    stringFlag(invocation, flag),
  );
  return {
    tenantId,
    userId,
    sessionId,
    skills: skills?.split(","),
    elicit: invocation.flags.elicit === true,
    sampling: true,
    onError: (error) => log(messageOf(error).slice(0, 500)),
  };
}
