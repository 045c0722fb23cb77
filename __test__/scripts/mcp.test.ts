import { type McpHttpOptions, serveMcpHttp } from "toolbay/mcp";
import { describe, expect, onTestFinished, test } from "vitest";
import { connect, ERAS } from "../support/mcp.js";
import { REFUND_ALL, REFUND_ONE, shop } from "../support/orders.js";

describe.each(ERAS)("a client of the %s era", (era) => {
  async function connected(options: McpHttpOptions = {}, client?: Parameters<typeof connect>[2]) {
    const made = shop();
    const server = await serveMcpHttp(made.runtime, options);
    const peer = await connect(era, server.url, client);
    onTestFinished(() => peer.client.close().then(server.close));
    return { ...made, run: async (code: string) => (await peer.call("run_script", { code })).text };
  }

  test("is asked about each call of a script, and never about the script", async () => {
    const asked: string[] = [];
    const onElicit = ({ message }: { message: string }) => {
      asked.push(message);
      return { action: "accept", content: { approve: !message.includes('"b"') } };
    };
    const { run, ran } = await connected({ elicit: true }, { onElicit });
    expect(await run(REFUND_ALL)).toBe("refunded a,denied,refunded c");
    expect(asked.map((message) => message.split(" ")[1])).toEqual(["refund", "refund", "refund"]);
    expect(ran).toEqual(["list", "a", "c"]);
  });

  test("leaves a script waiting if its user gives no answer", async () => {
    const { run, ran } = await connected({ elicit: true }, { onElicit: () => ({ action: "cancel" }) });
    expect([await run(REFUND_ONE), ran]).toEqual([expect.stringContaining("repeat it with the same code"), ["list"]]);
  });

  test.each([false, true])("gets the result by repeating the script (finished meanwhile: %s)", async (resume) => {
    const { run, ran, runtime, waiting } = await connected();
    await run(REFUND_ONE);
    const repeated = await run(REFUND_ONE);
    const [{ id = "" } = {}] = await waiting();
    expect(repeated).toContain(id);
    await runtime.approvals.approve(id, { resume });
    expect(await run(REFUND_ONE)).toContain("Sent: refunded a");
    expect(ran).toEqual(["list", "a"]);
  });
});
