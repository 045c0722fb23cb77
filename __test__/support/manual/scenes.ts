// The files, model turns and environment variables that each page's snippets need.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { defineTool } from "toolbay";
import type { Turn } from "../model-server.js";
import { BIN, open, root } from "../runtime.js";

interface Scene {
  readonly files?: Record<string, string | Uint8Array>;
  /** What the model behind OpenAI's clients says. The page must use up every turn. */
  readonly turns?: readonly Turn[];
  /** Environment variables, which may be made from the page's folder. */
  variables?(folder: string): Promise<Record<string, string>>;
}

const file = (path: string) => readFileSync(join(root, path));
const REDACT = file("examples/support-desk/guest/redact.wasm");
const TOOLS = 'export { findOrder, refund } from "../app/shop.js";\n';
const SHOP = { "tools.mjs": TOOLS, "tools.ts": TOOLS };
const SHOP_SERVER = { command: process.execPath, args: [BIN, "mcp", "serve", "tools.mjs"] };
const REPORTS = { "reports/march.txt": "Lamps sold well.\n" };

const LARGE = '{"order":"A-1042","cents":14900}';
const FIND: Turn = { calls: [["find", "find_order", '{"id":"A-1042"}']] };
const refund = (id: string): Turn => ({ calls: [[id, "refund", LARGE]] });
const DONE: Turn = { text: "Done." };

export const SCENES: Record<string, Scene> = {
  "docs/guides/agent.md": { turns: [FIND, DONE, FIND, DONE, refund("a"), DONE, DONE, refund("b"), DONE] },
  "docs/guides/components.md": {
    files: {
      "redact.wasm": REDACT,
      "report.wasm": REDACT,
      "countdown.wasm": file("examples/guests/countdown/countdown.wasm"),
    },
  },
  "docs/guides/openapi.md": { variables: async () => ({ DEPOT_TOKEN: "depot-token" }) },
  "docs/guides/environments.md": { files: REPORTS, variables: async () => ({ BILLING_TOKEN: "billing-token" }) },
  "docs/guides/frameworks.md": { files: SHOP, turns: ["a", "b", "c", "d"].flatMap((id) => [refund(id), DONE]) },
  "docs/guides/gateway.md": { files: { ...SHOP, "mcp.json": JSON.stringify({ mcpServers: { shop: SHOP_SERVER } }) } },
  "docs/guides/mcp.md": {
    files: SHOP,
    async variables(folder) {
      const tools = [defineTool({ name: "refund", needsApproval: true, execute() {} })];
      return { ID: (await open({ tools, store: join(folder, "calls.db") }).call({ name: "refund" })).id };
    },
  },
  "docs/guides/production.md": { files: { "app.mjs": 'import "toolbay";\n' } },
  "docs/guides/sandboxing.md": { files: REPORTS },
  "docs/guides/server.md": { files: SHOP, turns: [refund("a"), DONE] },
  "docs/reference/cli.md": { files: { ...SHOP, "refund.json": LARGE } },
};
