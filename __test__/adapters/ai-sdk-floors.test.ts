// The oldest versions of the AI SDK that the peer range allows. The agent's test on them is in `agent/peer-dependencies`.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { passesWith } from "../support/ai-sdk.js";
import { root } from "../support/runtime.js";
import { missing } from "../support/servers.js";

const FILES = ["ai-sdk", "ai-sdk-providers"].map((name) => `__test__/adapters/${name}.test.ts`);
const manifest = (folder: string) => JSON.parse(readFileSync(join(root, folder, "package.json"), "utf8"));

test("the peer range starts at the versions that are tested", () => {
  const floors = ["ai6-floor", "ai7-floor"].map((name) => `^${manifest(`node_modules/${name}`).version}`);
  expect(manifest(".").peerDependencies.ai).toBe(floors.join(" || "));
});

test("the adapter works on the oldest of version 6", { timeout: 240_000 }, () => passesWith("ai6-floor", ...FILES));

test.skipIf(missing("node24"))("and of version 7", { timeout: 240_000 }, () => passesWith("ai7-floor", ...FILES));
