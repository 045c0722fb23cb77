// Starts a program in a process group of its own, which can be killed as one and never outlives the app.

import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import type { Socket } from "node:net";

const IS_WINDOWS = process.platform === "win32";
const SHELL = "/bin/sh";
/** For an image that has no shell. */
const NODE_WATCHDOG = 'process.stdin.on("close", () => process.kill(-process.argv[1], "SIGKILL")).resume()';

export interface Group {
  readonly leader: ChildProcess;
  /** Kills the leader and all that it started. */
  kill(): void;
}

type Spawn = (command: string, args: readonly string[], options: SpawnOptions) => ChildProcess;

export function spawnGroup(
  command: string,
  args: readonly string[],
  options: SpawnOptions,
  start: Spawn = spawn,
): Group {
  // On Windows, Node itself ends the children that aren't detached when the app ends.
  const leader = start(command, args, { ...options, detached: !IS_WINDOWS, windowsHide: true });
  const { pid } = leader;
  if (pid === undefined) return { leader, kill() {} };

  let isAlive = true;
  const kill = (): void => {
    // The number of a group that has gone may be somebody else's by now.
    if (!isAlive) return;
    try {
      if (IS_WINDOWS) spawn("taskkill", ["/pid", String(pid), "/t", "/f"], { stdio: "ignore" }).on("error", () => {});
      else process.kill(-pid, "SIGKILL");
    } catch {
      // It has no members left.
    }
  };
  // A group that can't be watched must not run.
  const watchdog = IS_WINDOWS ? undefined : watch(pid).on("error", kill).on("exit", kill);
  leader.once("exit", () => {
    if (!IS_WINDOWS) kill();
    isAlive = false;
    watchdog?.kill("SIGKILL");
  });
  return { leader, kill };
}

/**
 * An app that is killed can't clean up, and a child that spins can't notice. So a third process waits on a pipe that
 * only the app holds open, and kills the group when the pipe closes.
 */
function watch(pid: number): ChildProcess {
  const options: SpawnOptions = { detached: true, stdio: ["pipe", "ignore", "ignore"], cwd: "/", env: {} };
  const watchdog = existsSync(SHELL)
    ? spawn(SHELL, ["-c", 'read -r _; kill -s KILL -- "-$1"', "toolbay-watchdog", String(pid)], options)
    : spawn(process.execPath, ["--eval", NODE_WATCHDOG, String(pid)], options);
  watchdog.unref();
  // In Bun this pipe is no socket, and keeps nothing alive.
  (watchdog.stdin?.on("error", () => {}) as Partial<Socket> | undefined)?.unref?.();
  return watchdog;
}
