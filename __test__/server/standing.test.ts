// Standing approvals from outside the app: over HTTP, and on the command line.

import { join } from "node:path";
import { expect, test } from "vitest";
import { internalsOf } from "../../js/runtime/internals.js";
import { refunds } from "../support/agent.js";
import { handle } from "../support/api.js";
import { open, scratchFolder, toolbay } from "../support/runtime.js";

const refund = (cents: number) => ({ name: "refund", arguments: { cents } });

test("a key gives, lists and revokes them within its scopes, tenant and user", async () => {
  const runtime = open({ tools: [refunds().refund] });
  const { acme, as } = await handle(runtime);
  const [ann, cy, globex] = [await as({ userId: "ann" }), await as({ userId: "cy" }), await as({ tenantId: "globex" })];
  const caller = await as({ userId: "ann", scopes: ["call"] });
  const call = (cents: number) => runtime.call(refund(cents), { tenantId: "acme", userId: "ann" });
  const approve = `/v1/calls/${(await call(1)).id}/approve`;
  for (const remember of [true, { per: "session" }, { per: "user", same: ["euros"] }, { per: "user", forMs: -1 }]) {
    expect(await acme.post(approve, { remember })).toMatchObject({
      status: 400,
      body: { error: { code: "invalid_argument" } },
    });
  }
  expect((await acme.post(approve, { remember: { per: "user", same: [], forMs: 60_000 } })).status).toBe(200);
  const { body } = await ann.get("/v1/standing-approvals");
  expect(body).toMatchObject({ total: 1, standingApprovals: [{ name: "refund", userId: "ann", by: "desk" }] });
  const { id } = body.standingApprovals[0];
  expect((await acme.get(`/v1/calls/${(await call(2)).id}`)).body).toMatchObject({ decision: { standingId: id } });

  const revoke = `/v1/standing-approvals/${id}/revoke`;
  expect([(await caller.get("/v1/standing-approvals")).status, (await caller.post(revoke)).status]).toEqual([403, 403]);
  for (const other of [cy, globex]) {
    expect([(await other.get("/v1/standing-approvals")).body.total, (await other.post(revoke)).status]).toEqual([
      0, 404,
    ]);
  }
  expect(await acme.post(revoke)).toMatchObject({ status: 200, body: { id } });
  expect((await call(3)).status).toBe("pending");
});

test("a call whose standing approval was revoked before a server could start it holds up no other", async () => {
  const { refund: tool, paid } = refunds();
  const [runtime, caller] = [open({ tools: [tool] }), { tenantId: "acme", sessionId: "s" }];
  const park = async (cents: number) => (await runtime.call(refund(cents), caller)).id;
  await runtime.approvals.approve(await park(1), { remember: { per: "session", same: [] }, resume: true });
  await internalsOf(runtime).frameworkTools().prepare(refund(2), caller);
  await runtime.approvals.standing.revoke((await runtime.approvals.standing.list())[0].id);
  const later = await park(3);
  await runtime.approvals.approve(later);
  const { acme, errors } = await handle(runtime);
  await acme.until(`/v1/calls/${later}`, "ok");
  expect([paid, errors, await runtime.approvals.list()]).toMatchObject([[1, 3], [], [{ input: { cents: 2 } }]]);
});

test("the CLI gives, lists and revokes them without the tools", async () => {
  const store = join(scratchFolder(), "calls.db");
  const runtime = open({ tools: [refunds().refund], store });
  const cli = (...args: string[]) => toolbay(["approvals", ...args, "--store", store]);
  const call = (cents: number) => runtime.call(refund(cents), { tenantId: "acme", sessionId: "s" });
  const { id } = await call(1);
  const refused = [
    ["--any-input"],
    ["--remember", "session", "--same", "cents", "--any-input"],
    ["--remember", "user"],
  ];
  expect(await Promise.all(refused.map(async (flags) => (await cli("approve", id, ...flags)).code))).toEqual([2, 2, 1]);
  expect((await cli("approve", id, "--by", "bo", "--remember", "session", "--any-input", "--for", "600")).code).toBe(0);

  const [standing] = await runtime.approvals.standing.list();
  expect(standing).toMatchObject({ same: [], expiresAt: standing.createdAt + 600_000 });
  expect((await cli("standing")).stdout).toMatch(new RegExp(`${standing.id} +acme +- +s +refund +bo +\\S+Z +any\n`));
  expect((await call(2)).status).toBe("ok");
  expect((await cli("revoke", standing.id, "--tenant", "globex")).code).toBe(1);
  expect((await cli("revoke", standing.id)).stdout).toBe(`Revoked ${standing.id}.\n`);
  expect((await call(3)).status).toBe("pending");
});
