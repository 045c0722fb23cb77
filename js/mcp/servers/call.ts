// Sends a call to its server, if the server still has the definition that the call was made for.

import type { Context } from "../../define/context.js";
import type { Ending } from "../../environments/imported-tools.js";
import { maskCredentials } from "../../environments/remote/http-credentials.js";
import { APPROVED } from "../../runtime/bridge/context.js";
import { unlessAborted } from "../../shared/abort.js";
import { oneLine } from "../../shared/terminal.js";
import { warn } from "../../shared/warn.js";
import { failureKindOf, httpStatusOf } from "../remote/failures.js";
import type { McpToolListing } from "../remote/listing.js";
import { endingOfThrown, send } from "../remote/send.js";
import { reasonOf } from "./connection/connect.js";
import type { Connection } from "./connection/pool.js";
import { HeadersError, type Upstream } from "./connection/upstream.js";

/** How a server answers for a session that it no longer has. The specification says 404, and many say 400. */
const NO_SESSION: readonly unknown[] = [400, 404];

export interface Target {
  readonly server: string;
  readonly upstream: Upstream;
  readonly listing: McpToolListing;
  /** How the server's last listing has the tool. */
  status(): "same" | "changed" | "removed";
}

export async function callUpstream(target: Target, input: unknown, context: Context, mayRetry = true): Promise<Ending> {
  const { upstream, listing } = target;
  if (upstream.secrets.length > 0) maskCredentials(context, upstream.secrets);
  let connection: Connection;
  try {
    // A person's yes was for one definition, and a server needn't say that it has changed.
    if (!upstream.isFresh || Reflect.get(context, APPROVED)) await unlessAborted(upstream.refresh(), context.signal);
    const { tenantId, userId, sessionId, runId, locals } = context;
    connection = await upstream.connectionFor({ tenantId, userId, sessionId, runId, locals });
  } catch (error) {
    return unreachable(target, error);
  }
  const status = target.status();
  if (status === "removed") return notRun("unknown_tool", "Its MCP server no longer has this tool.");
  if (status === "changed") return notRun("conflict", "Its MCP server has changed this tool's definition.");
  context.signal.throwIfAborted();

  try {
    return await connection.use(() => send(connection, listing, input, context));
  } catch (error) {
    const isExpired = connection.hasSession && NO_SESSION.includes(httpStatusOf(error));
    if (context.signal.aborted || !(isExpired || failureKindOf(error) === "unsent")) return endingOfThrown(error);
    upstream.drop(connection);
    // The request never reached the tool, so it is safe to send again.
    return mayRetry ? callUpstream(target, input, context, false) : endingOfThrown(error);
  }
}

function unreachable({ server, upstream }: Target, error: unknown): Ending {
  const named = `MCP server ${JSON.stringify(server)}`;
  if (!(error instanceof HeadersError)) {
    return notRun("environment_error", `The ${named} can't be reached. ${upstream.withoutSecrets(reasonOf(error))}`);
  }
  warn("TOOLBAY_MCP_SERVER", oneLine(`A call to the ${named} was not sent, as ${error.message}`));
  return notRun("environment_error", `The app has no credentials for the ${named}.`);
}

function notRun(code: string, why: string): Ending {
  return { outcome: { status: "error", error: { code, message: `The tool did not run. ${why}` } } };
}
