import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

/** Files that install, compile, kill processes or wait for long, roughly the slowest first. The quick tier has the rest. */
const SLOW = [
  "server/cluster",
  "transaction/crashes",
  "scripts/crashes",
  "scripts/properties",
  "scripts/workers",
  "transaction/postgres",
  "store/postgres-hosted",
  "package/package",
  "package/nextjs",
  "cli/new",
  "wasm/python",
  "sandboxed/confinement",
  "docs/manual",
  "docs/types",
  "docs/examples",
  "server/page",
  "server/page-content",
  "approval/crashes",
  "approval/notify-crashes",
  "packaged/example",
  "package/release",
  "package/installs",
  "package/platforms",
  "package/api-report",
  "results/artifacts",
  "results/artifacts-durable",
  "transaction/recovery",
  "server/damage",
  "mcp/gateway",
  "mcp/servers",
  "approval/shared-store",
  "quota/processes",
  "transaction/reference-model",
  "environments/remote-calls",
  "values/endless-values",
  "arguments/limits",
  "sandboxed/resolving",
  "sandboxed/cache",
  "sandboxed/libraries",
  "wasm/compiling",
  "wasm/limits",
  "wasm/idle-memory",
  "server/changes",
  "engine/snapshots",
  "environments/python",
  "environments/install",
  "agent/peer-dependencies",
  "adapters/ai-sdk-floors",
  "packaged/build",
  "server/cli",
  "mcp/cli",
].map((name) => `__test__/${name}.test.ts`);

/** Vitest starts the largest files first, but the slowest are short, and would run on alone at the end. */
class SlowFirst extends BaseSequencer {
  async sort(files) {
    const slow = SLOW.flatMap((path) => files.filter(({ moduleId }) => moduleId.endsWith(path)));
    return [...new Set([...slow, ...(await super.sort(files))])];
  }
}

export default defineConfig(({ mode }) => {
  const isQuick = mode === "quick";
  return {
    test: {
      include: ["__test__/*/*.test.ts"],
      exclude: isQuick ? SLOW : [],
      // With this set, a test that needs another program skips. See __test__/support/skipping.mjs.
      env: isQuick ? { TOOLBAY_QUICK: "1" } : {},
      globalSetup: "__test__/support/run-folder.mjs",
      sequence: { sequencer: SlowFirst },
      // Tests import the built package by its name, and Node loads it as it would for a user.
      server: { deps: { external: [/\/dist\//] } },
      typecheck: { enabled: !isQuick, include: ["__test__/*/*.test-d.ts"], tsconfig: "__test__/tsconfig.json" },
      // Tests provoke Toolbay's warnings on purpose, and check them.
      execArgv: ["--disable-warning=ToolbayWarning"],
      testTimeout: 60_000,
      hookTimeout: 120_000,
      // Tests often wait for timers and processes, so it takes three to keep two cores busy.
      maxWorkers: 3,
    },
  };
});
