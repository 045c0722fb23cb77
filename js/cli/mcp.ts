import { messageOf } from "../define/errors.js";
import { isolate, isolatedStreams } from "../mcp/isolation.js";
import type { McpServerOptions } from "../mcp/options.js";
import { expectArguments, type Invocation, type ServerCommand, stringFlag, UsageError } from "./command.js";
import { oneLine } from "./terminal.js";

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

const log = (line: string): void => void process.stderr.write(`toolbay: ${oneLine(line)}\n`);

export const serve: ServerCommand["serve"] = async (invocation, print) => {
  if (invocation.positionals[0] !== "serve") throw new UsageError("Give serve and a module.");
  expectArguments(invocation, "serve", "MODULE");
  const [, module = ""] = invocation.positionals;
  const [port, options, store] = [portOf(invocation), optionsOf(invocation), stringFlag(invocation, "store")];
  const streams = isolatedStreams();
  if (port === undefined && !streams) return isolate();

  // A client may close its end of the log, and one tool's forgotten promise shouldn't end every other call.
  process.stderr.on("error", () => {});
  process.on("unhandledRejection", (reason) => log(`a promise was rejected and not handled: ${messageOf(reason)}`));
  const [{ withRuntime }, { serveMcp, serveMcpHttp }] = await Promise.all([
    import("./module.js"),
    import("../mcp/index.js"),
  ]);
  await withRuntime(
    module,
    async (runtime) => {
      await runtime.ready();
      runtime.on("tool_awaiting_approval", ({ id, name }) => log(`${name} is waiting for approval, as ${id}`));
      const stopped = new Promise((stop) => {
        for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, stop);
      });
      if (port === undefined) {
        const connection = serveMcp(runtime, { ...options, streams });
        await Promise.race([connection.closed, stopped]);
        return connection.close();
      }
      const server = await serveMcpHttp(runtime, { ...options, port });
      log(`serving ${module} at ${server.url}`);
      await print({ text: server.url, json: { url: server.url } });
      await stopped;
      return server.close();
    },
    { store },
  );
  return 0;
};

/** Nothing, for stdio. */
function portOf(invocation: Invocation): number | undefined {
  const given = stringFlag(invocation, "port");
  if (!invocation.flags.http) {
    if (given !== undefined) throw new UsageError("--port needs --http.");
    return undefined;
  }
  if (given === undefined) return DEFAULT_PORT;
  if (!/^\d+$/.test(given) || Number(given) > 65_535) throw new UsageError("--port takes a number from 0 to 65535.");
  return Number(given);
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
