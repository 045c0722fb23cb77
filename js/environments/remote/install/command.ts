// Runs a package manager. Like a tool's process, it never outlives the app.

import { existsSync } from "node:fs";
import { environmentError } from "../../../define/environment.js";
import { BUNDLE_ADVICE, ownPath } from "../../../shared/own-package.js";
import { spawnGroup } from "../process/group.js";

const LIMIT_MINUTES = 15;
const KEPT_OUTPUT = 4000;

/** A path in this copy of Toolbay. */
export function ownFile(path: string): string {
  const file = ownPath(path);
  if (existsSync(file)) return file;
  throw environmentError("start_failed", `Toolbay's own ${path} is missing. ${BUNDLE_ADVICE}`);
}

/** Resolves to the end of what it printed. If it fails, the error's message is the end of its output. */
export function runCommand(
  [command, ...args]: readonly [string, ...string[]],
  { cwd, env, signal }: { cwd: string; env: NodeJS.ProcessEnv; signal: AbortSignal },
): Promise<string> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const { leader, kill } = spawnGroup(command, args, { cwd, env, stdio: ["ignore", "pipe", "pipe"] });
    const printed = { stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"] as const) {
      leader[stream]?.setEncoding("utf8").on("data", (text: string) => {
        printed[stream] = (printed[stream] + text).slice(-KEPT_OUTPUT);
      });
    }
    const timer = setTimeout(() => {
      printed.stderr = `It took more than ${LIMIT_MINUTES} minutes.`;
      kill();
    }, LIMIT_MINUTES * 60_000);
    signal.addEventListener("abort", kill);
    leader.on("error", reject).on("close", (code, ending) => {
      clearTimeout(timer);
      signal.removeEventListener("abort", kill);
      if (code === 0) resolve(printed.stdout);
      else
        reject(
          new Error(withoutLogins((printed.stderr || printed.stdout).trim()) || `It ended with ${code ?? ending}.`),
        );
    });
  });
}

/** A registry's URL may hold a password or a token. */
function withoutLogins(text: string): string {
  return text.replace(/:\/\/[^\s/@]+@/g, "://***@");
}
