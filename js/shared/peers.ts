// Finds the optional peers, beside Toolbay and then in the app.

import { createRequire } from "node:module";
import { join } from "node:path";

const require = createRequire(import.meta.url);

/** Each is spelt out for file tracers, such as the one that makes Next.js's standalone output. */
const BESIDE_TOOLBAY = {
  ai: () => require.resolve("ai"),
  "@openai/agents": () => require.resolve("@openai/agents"),
  "@langchain/core/messages": () => require.resolve("@langchain/core/messages"),
  "@langchain/core/tools": () => require.resolve("@langchain/core/tools"),
  "@valibot/to-json-schema": () => require.resolve("@valibot/to-json-schema"),
  "zod-to-json-schema": () => require.resolve("zod-to-json-schema"),
  "zod/v4/core": () => require.resolve("zod/v4/core"),
};

export type Peer = keyof typeof BESIDE_TOOLBAY;

/** Gives the function that loads it, if it is installed. */
export function findPeer<Module>(specifier: Peer): (() => Module) | undefined {
  const inApp = (): string => createRequire(join(process.cwd(), "package.json")).resolve(specifier);
  for (const resolve of [BESIDE_TOOLBAY[specifier], inApp]) {
    try {
      const path = resolve();
      return () => require(path) as Module;
    } catch {
      // It isn't there.
    }
  }
  return undefined;
}
