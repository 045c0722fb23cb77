// `toolbay mcp lock`: accepts the tools that a config file's servers list now.

import { existsSync } from "node:fs";
import { describeChange, type McpToolChange } from "../mcp/servers/definition.js";
import { ServerSet } from "../mcp/servers/server-set.js";
import { oneLine } from "../shared/terminal.js";
import { expectArguments, type Invocation, type Output, UsageError } from "./command.js";
import { lockPathOf, readGatewayConfig } from "./gateway.js";

export async function lock(invocation: Invocation): Promise<Output> {
  const [, file = ""] = expectArguments(invocation, "lock", "CONFIG");
  const [config, path] = [readGatewayConfig(file), lockPathOf(file, invocation.values.lock)];
  const isCheck = invocation.switches.has("check");
  if (isCheck && !existsSync(path)) throw new UsageError(`There is no lock file ${path}.`);

  const changes: McpToolChange[] = [];
  const set = await ServerSet.open(config, {
    lock: { path, create: true },
    startupMs: Number.POSITIVE_INFINITY,
    onChange: (change) => void changes.push(change),
    isReview: true,
  });
  try {
    const up = set.servers.filter((server) => server.knownNames !== undefined);
    const tools = up.reduce((count, server) => count + (isCheck ? 0 : server.pinAll()), 0);
    const enabled = config.servers.filter(({ isDisabled }) => !isDisabled).map(({ name }) => name);
    const unreached = enabled.filter((name) => !up.some((server) => server.name === name));
    const lines = changes.flatMap((change) => [
      `${change.kind} ${change.name}`,
      ...describeChange(change).map((line) => `    ${line}`),
    ]);
    const verdict = changes.length > 0 ? `${path} is out of date.` : `Every tool that was listed is as ${path} has it.`;
    lines.push(isCheck ? verdict : `Pinned ${tools} ${tools === 1 ? "tool" : "tools"} in ${path}.`);
    if (unreached.length > 0)
      lines.push(`These servers were not reached, and keep their pins: ${unreached.join(", ")}.`);
    return {
      json: { lock: path, changes, unreached },
      text: lines.map(oneLine).join("\n"),
      failed: unreached.length > 0 || (isCheck && changes.length > 0),
    };
  } finally {
    await set.close();
  }
}
