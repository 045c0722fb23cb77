import { spawn } from "node:child_process";
import { once } from "node:events";
import { onTestFinished } from "vitest";
import { root } from "./runtime.js";

/**
 * Runs SQL in another process, as locks don't hold within one. A transaction stays open until the returned function is
 * called, or the test ends.
 */
export async function elsewhere(store: string, sql: string): Promise<() => void> {
  const program = `
    const database = new (require("libsql"))(process.argv[1]);
    database.exec("PRAGMA busy_timeout = 5000; " + process.argv[2]);
    process.stdin.on("end", () => database.close()).resume();
    console.log("Done.");`;
  const child = spawn(process.execPath, ["-e", program, store, sql], { cwd: root, stdio: ["pipe", "pipe", "inherit"] });
  onTestFinished(() => void child.kill());
  await once(child.stdout, "data");
  return () => void child.stdin.end();
}
