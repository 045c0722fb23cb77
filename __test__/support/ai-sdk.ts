// The AI SDK that a test file runs on. A file runs itself again for each of the other versions.
import { join } from "node:path";
import { expect } from "vitest";
import { exec, root } from "./runtime.js";
import { program } from "./servers.js";

/** The newest of each version is `ai` or `ai7`. The others are the oldest that the peer range allows. */
export type AiPackage = "ai" | "ai6-floor" | "ai7" | "ai7-floor";

const name = (process.env.TOOLBAY_TEST_AI ?? "ai") as AiPackage;
export const isRerun = name !== "ai";
export const isSeven = name.startsWith("ai7");
export const ai = (await import(name)) as typeof import("ai");
Object.assign(globalThis, { AI_SDK_LOG_WARNINGS: false });

/** Version 7 needs a newer Node. */
export async function passesWith(other: AiPackage, ...files: string[]): Promise<void> {
  const vitest = [join(root, "node_modules/vitest/vitest.mjs"), "run", "--typecheck.enabled=false", "--reporter=dot"];
  const env = { ...process.env, TOOLBAY_TEST_AI: other, NO_COLOR: "1" };
  const node = other.startsWith("ai7") ? program("node24") : process.execPath;
  const { code, stdout, stderr } = await exec(node, [...vitest, "--maxWorkers=1", ...files], { env, timeout: 230_000 });
  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toMatch(/\d\d passed/);
}
