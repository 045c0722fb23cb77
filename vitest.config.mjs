import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["__test__/*/*.test.ts"],
    // Tests import the built package by its name, and Node loads it as it would for a user.
    server: { deps: { external: [/\/dist\//] } },
    typecheck: { enabled: true, include: ["__test__/*/*.test-d.ts"], tsconfig: "__test__/tsconfig.json" },
    // Tests provoke Toolbay's warnings on purpose, and check them.
    execArgv: ["--disable-warning=ToolbayWarning"],
    testTimeout: 60_000,
    hookTimeout: 120_000,
    maxWorkers: 2,
  },
});
