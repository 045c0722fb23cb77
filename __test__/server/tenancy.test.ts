import { describe, expect, test } from "vitest";
import { type Client, eventually, type Json, sampleApi, toolLog, turns } from "../support/api.js";

/** Every operation under /v1, from the document that the router itself is built from. */
async function operationsOf(anyone: Client) {
  const { paths } = (await anyone.get("/openapi.json")).body;
  const all = Object.entries<Json>(paths).flatMap(([path, methods]) =>
    Object.entries<Json>(methods).map(([method, { security }]) => ({ path, method: method.toUpperCase(), security })),
  );
  return all.filter(({ path }) => path.startsWith("/v1/"));
}

/** A request that lacks a required field is refused before anything is looked up. */
const BODIES: Record<string, object> = { "preview-edit": { input: {} }, resolve: { status: "ok" } };

function requestFor({ path, method }: { path: string; method: string }): RequestInit {
  const body = BODIES[path.split("/").at(-1) as string];
  return body ? { method, body: JSON.stringify(body), headers: { "content-type": "application/json" } } : { method };
}

/** A server on which one user of one tenant has a parked call, a waiting run, an artifact and a standing approval. */
async function furnished() {
  const { store, starts } = toolLog();
  const server = await sampleApi({ store });
  const owner = await server.as({ userId: "ann" });
  const secret = { tag: "secret" };
  const remembered = (await owner.post("/v1/calls", { name: "refund", arguments: { tag: "a" }, sessionId: "t" })).body
    .id;
  await (await server.as({})).post(`/v1/calls/${remembered}/approve`, { remember: { per: "session" } });
  await owner.until(`/v1/calls/${remembered}`, "ok");
  const standing = async () => (await owner.get("/v1/standing-approvals")).body.standingApprovals;
  const ids: Record<string, string> = {
    calls: (await owner.post("/v1/calls", { name: "refund", arguments: secret, sessionId: "s" })).body.id,
    runs: (await owner.post("/v1/runs", turns([["refund", secret]]))).body.id,
    artifacts: (await owner.post("/v1/calls", { name: "report" })).body.id,
    "standing-approvals": (await standing())[0].id,
  };
  await owner.until(`/v1/runs/${ids.runs}`, "waiting");
  const pathOf = (path: string) => path.replace("{id}", ids[path.split("/")[2] as string] as string);
  const ask = (who: Client, operation: { path: string; method: string }) =>
    who.raw(pathOf(operation.path), requestFor(operation));
  const untouched = async () => {
    expect((await owner.get("/v1/approvals")).body.total).toBe(2);
    expect([(await owner.get(`/v1/runs/${ids.runs}`)).body.status, starts()]).toEqual(["waiting", ["a"]]);
    expect(await standing()).toHaveLength(1);
  };
  return { ...server, store, owner, ids, ask, untouched, operations: await operationsOf(owner) };
}

describe("every route", () => {
  test("refuses no key, a wrong key and a revoked key", async () => {
    const { api, using, ask, operations, untouched } = await furnished();
    const [{ key }, revoked] = [await api.keys.create(), await api.keys.create({ tenantId: "acme" })];
    await api.keys.revoke(revoked.id);
    const forged = key.replace(/.$/, (last) => (last === "0" ? "1" : "0"));
    expect(operations.length).toBeGreaterThanOrEqual(18);
    for (const token of [undefined, "nonsense", forged, revoked.key]) {
      for (const operation of [...operations, { method: "GET", path: "/v1/nowhere" }]) {
        const answer = await ask(using(token), operation);
        expect([answer.status, await answer.json()], operation.path).toMatchObject([
          401,
          { error: { code: "unauthorized" } },
        ]);
      }
    }
    await untouched();
  });

  test.each([
    ["another tenant's key", { tenantId: "other" }],
    ["another tenant's key for a user of the same name", { tenantId: "other", userId: "ann" }],
    ["another user's key", { userId: "bob" }],
  ])("shows nothing to %s", async (_, key) => {
    const { as, owner, ids, ask, operations, untouched } = await furnished();
    const stranger = await as(key);
    const live = await stranger.stream("/v1/events");
    for (const operation of operations) {
      const { method, path } = operation;
      if (path === "/v1/events") continue;
      const answer = await ask(stranger, operation);
      let text = await answer.text();
      if (path.includes("{id}")) {
        // An answer may repeat the id that was asked for.
        const asked = ids[path.split("/")[2] as string] as string;
        const unused = asked.replace(/_.*/, `_${"0".repeat(32)}`);
        text = text.replace(asked, unused);
        const absent = await stranger.raw(path.replace("{id}", unused), requestFor(operation));
        expect([answer.status, text], `${method} ${path}`).toEqual([404, await absent.text()]);
      }
      for (const hidden of ["secret", ...Object.values(ids)]) expect(text, path).not.toContain(hidden);
    }
    await untouched();

    // The same call in a session of the same name joins nothing, and the stream has only the stranger's own.
    await owner.post("/v1/calls", { name: "look" });
    const own = (await stranger.post("/v1/calls", { name: "refund", arguments: { tag: "secret" }, sessionId: "s" }))
      .body;
    expect(own.id).not.toBe(ids.calls);
    expect((await live.upTo("tool_awaiting_approval")).map(({ id }) => id)).toEqual([own.id, own.id]);
    const run = (await stranger.post("/v1/runs", turns([["refund", {}]]))).body;
    await stranger.until(`/v1/runs/${run.id}`, "waiting");
    expect((await stranger.post(`/v1/runs/${run.id}/approve`, { callId: ids.calls })).status).toBe(404);

    // The owner does reach them all, so the refusals above weren't for bad ids.
    for (const operation of operations.filter(({ method, path }) => method === "GET" && path.includes("{id}"))) {
      expect((await ask(owner, operation)).status, operation.path).toBe(200);
    }
  });

  test("that decides needs the scope approve, and one that starts work needs call", async () => {
    const { api, using, as, ask, operations, untouched } = await furnished();
    const refusedTo = async (who: Client) => {
      const safe = operations.filter(({ path }) => !path.endsWith("/cancel"));
      const refused: string[] = [];
      for (const operation of safe) if ((await ask(who, operation)).status === 403) refused.push(operation.path);
      return refused;
    };
    const plain = await refusedTo(using((await api.keys.create({ tenantId: "acme" })).key));
    expect(plain).toEqual(operations.map(({ path }) => path).filter((path) => /approv|deny|review|resolve/.test(path)));
    await untouched();
    expect(await refusedTo(await as({ scopes: ["approve"] }))).toEqual(["/v1/calls", "/v1/runs"]);
  });
});

test("the user is the key's, or is sent by a key that may act for users", async () => {
  const { as, acme } = await sampleApi();
  const [ann, front] = [await as({ userId: "ann" }), await as({ scopes: ["call", "users"] })];
  const look = (who: Client, userId?: string) => who.post("/v1/calls", { name: "look", userId });
  expect((await look(ann)).body.value.userId).toBe("ann");
  expect((await look(front, "bob")).body.value.userId).toBe("bob");
  for (const who of [ann, acme]) {
    expect((await look(who, "bob")).status).toBe(403);
    expect((await who.post("/v1/runs", { ...turns(), userId: "bob" })).status).toBe(403);
  }
  expect((await ann.get(`/v1/calls/${(await look(acme)).body.id}`)).status).toBe(404);
  expect((await ann.get("/v1/me")).body).toMatchObject({
    tenantId: "acme",
    userId: "ann",
    scopes: ["call", "approve"],
  });
});

test("a user's artifact is theirs alone on a server that never saw its call", async () => {
  const { store, owner, ids } = await furnished();
  const run = (await owner.post("/v1/runs", turns([["report", {}]]))).body;
  const { calls } = await owner.until(`/v1/runs/${run.id}`, "done");
  const other = await sampleApi({ store });
  for (const id of [ids.artifacts, calls[0].id]) {
    expect((await (await other.as({ userId: "ann" })).get(`/v1/artifacts/${id}`)).status).toBe(200);
    expect((await (await other.as({ userId: "bob" })).get(`/v1/artifacts/${id}`)).status).toBe(404);
  }
});

test("one tenant's session doesn't taint another's of the same name", async () => {
  const { acme, as } = await sampleApi();
  const other = await as({ tenantId: "other" });
  await acme.post("/v1/calls", { name: "browse", sessionId: "s" });
  for (const [who, trust] of [
    [acme, "untrusted"],
    [other, "trusted"],
  ] as const) {
    const { id } = (await who.post("/v1/runs", { ...turns([["refund", {}]]), sessionId: "s" })).body;
    expect((await who.until(`/v1/runs/${id}`, "waiting")).waiting[0].trust).toBe(trust);
  }
});

test("a key that is revoked on one server stops working on another, and its streams end", async () => {
  const { store } = toolLog();
  const [here, there] = [await sampleApi({ store }), await sampleApi({ store })];
  const { id, key } = await here.api.keys.create();
  const user = there.using(key);
  const call = (await user.post("/v1/calls", { name: "refund" })).body;
  const run = (await user.post("/v1/runs", turns([["refund", {}]]))).body;
  const paths = ["/v1/events", `/v1/calls/${call.id}/events`, `/v1/runs/${run.id}/events`];
  const streams = await Promise.all(paths.map((path) => user.stream(path)));
  await here.api.keys.revoke(id);
  for (const stream of streams) expect((await stream.upTo()).at(-1).error.code).toBe("unauthorized");
  await eventually(async () => expect((await user.get("/v1/me")).status).toBe(401));
});
