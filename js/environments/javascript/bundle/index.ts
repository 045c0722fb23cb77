// Runs the bundler in a process of its own. A few lines of source can make it take any amount of time and memory, as an
// enum does whose every member is twice the last.

import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { environmentError } from "../../../define/environment.js";
import { ToolbayError } from "../../../define/errors.js";
import { unlessAborted } from "../../../shared/abort.js";
import { readUpTo } from "../../../shared/bytes.js";
import { messageOf } from "../../../shared/errors.js";
import { MAX_TIMER_MS } from "../../../shared/timers.js";
import { parseObject } from "../../../values/json.js";
import { spawnGroup } from "../../remote/process/group.js";
import { MAX_SOURCE_BYTES } from "../inputs.js";
import type { Target } from "../target.js";
import type { Bundle } from "./bundle.js";
import type { Reply } from "./child.js";

const require = createRequire(import.meta.url);
const MEMORY_KIB = 2 * 1024 * 1024;
const SHELL = "/bin/sh";

export async function bundleInChild(target: Target, limitMs = 60_000): Promise<Bundle> {
  // The path is from `dist/chunks/`. Given `require.resolve`, a file tracer keeps the packages that the child imports.
  const node = [process.execPath, require.resolve("../environments/javascript/bundle/child.js")];
  // Only a shell can set the limit, which esbuild's own process inherits.
  const [command = "", ...args] = existsSync(SHELL)
    ? [SHELL, "-c", `ulimit -d ${MEMORY_KIB}; exec "$@"`, "sh", ...node]
    : node;
  const group = spawnGroup(command, args, {
    env: { ...process.env, NODE_OPTIONS: "" },
    stdio: ["pipe", "pipe", "ignore"],
  });
  const { stdin, stdout } = group.leader;
  const deadline = AbortSignal.timeout(Math.min(Math.ceil(limitMs), MAX_TIMER_MS));
  let output: Buffer | undefined;
  try {
    const reading = new Promise<Buffer | undefined>((resolve, reject) => {
      group.leader.on("error", reject);
      stdin?.on("error", () => {}).end(JSON.stringify(target));
      if (stdout) readUpTo(stdout, 4 * MAX_SOURCE_BYTES).then(resolve, reject);
    });
    output = await unlessAborted(reading, deadline);
  } catch (error) {
    if (!deadline.aborted)
      throw environmentError("start_failed", `The bundler can't be started: ${messageOf(error)}`, error);
    throw new ToolbayError(
      "limit_exceeded",
      `${target.label} takes too long to bundle: over limits.compileMs (${limitMs}).`,
    );
  } finally {
    group.kill();
  }

  const reply = parseObject(output?.toString() ?? "") as Reply | undefined;
  if (reply && "code" in reply) return reply;
  if (reply?.problem !== undefined)
    throw environmentError("start_failed", `${target.label} can't be bundled:\n${reply.problem}`);
  throw new ToolbayError(
    "limit_exceeded",
    `${target.label} can't be bundled: the bundler ran out of memory, or was stopped.`,
  );
}
