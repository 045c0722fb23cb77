import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { serveHttp } from "../support/mcp.js";
import { exec, root } from "../support/runtime.js";
import { missing, program } from "../support/servers.js";

const SUITE = join(root, "node_modules/@modelcontextprotocol/conformance/dist/index.js");

// The suite's others are about resources, prompts, completion, a tool's own forms and resuming streams.
const SCENARIOS = [
  "server-initialize",
  "ping",
  "logging-set-level",
  "tools-list",
  "tools-call-simple-text",
  "tools-call-image",
  "tools-call-audio",
  "tools-call-embedded-resource",
  "tools-call-mixed-content",
  "tools-call-with-logging",
  "tools-call-error",
  "tools-call-with-progress",
  "tools-call-sampling",
  "tools-call-elicitation",
  "json-schema-2020-12",
  "server-sse-multiple-streams",
  "dns-rebinding-protection",
];

describe.skipIf(missing("node24"))("MCP's conformance suite, on Node 24", () => {
  let summary: string;
  beforeAll(async () => {
    const node = program("node24");
    const server = await serveHttp([join(root, "__test__/fixtures/mcp-conformance.mjs"), "--elicit"], node);
    const run = exec(node, [SUITE, "server", "--url", `${server.url}?token=${server.token}`, "--suite", "all"], {
      timeout: 110_000,
    });
    ({ stdout: summary } = await run.finally(server.stop));
  });

  test.each(SCENARIOS)("%s", (scenario) => {
    const outcome = summary.split("\n").find((line) => line.includes(` ${scenario}: `));
    expect(outcome).toMatch(/: [1-9]\d* passed, 0 failed/);
  });
});
