// Sends one call to another server, and turns its result, or the lack of one, into the call's outcome.

import type { Context, Outcome } from "../../define/context.js";
import { messageOf } from "../../define/errors.js";
import type { Ending } from "../../environments/imported-tools.js";
import { workMayGoOn } from "../../runtime/remote-work.js";
import { callTool, type McpClient, type Progress } from "./client.js";
import { failureKindOf, isOutputRejection } from "./failures.js";
import type { McpToolListing } from "./listing.js";
import type { Liveness } from "./liveness.js";
import { endingOf, failed } from "./results.js";

export interface RemoteServer {
  readonly client: McpClient;
  readonly liveness: Liveness;
}

/** Makes the request. It rejects with what the SDK throws, for `endingOfThrown`. */
export async function send(
  { client, liveness }: RemoteServer,
  listing: McpToolListing,
  input: unknown,
  context: Context,
): Promise<Ending> {
  const { signal } = context;
  const watch = liveness.watch(signal, () => void context.finish(lost("The server stopped answering.")));
  const onprogress = ({ progress, total, message }: Progress): void =>
    void context.emit("progress", { progress, total, message });
  try {
    return endingOf(await callTool(client, listing, input, { signal: watch?.signal ?? signal, onprogress }, context));
  } catch (error) {
    if (signal.aborted || failureKindOf(error) === "lost") workMayGoOn(signal);
    throw error;
  } finally {
    watch?.stop();
  }
}

/** Throws a server's own error on, for the hints to explain. */
export function endingOfThrown(thrown: unknown): Ending {
  const reason = messageOf(thrown);
  const notRun = (why: string): Ending => {
    const message = `The MCP server ${why}, so the tool did not run (${reason}).`;
    return { outcome: { status: "error", error: { code: "environment_error", message } } };
  };
  switch (failureKindOf(thrown)) {
    case "unsent":
      return notRun("can't be reached");
    case "unauthorized":
      return notRun("refused the app's credentials");
    case "lost":
      return { outcome: lost(reason) };
    case "refused":
      if (isOutputRejection(reason)) return failed(reason);
      throw thrown;
  }
}

function lost(reason: string): Outcome {
  return { status: "unknown", message: `The call was sent to the MCP server, but no result came back. ${reason}` };
}
