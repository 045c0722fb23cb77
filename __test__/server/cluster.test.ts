import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import {
  AGENT,
  type Client,
  client,
  eventually,
  type Json,
  SAMPLE_TOOLS,
  start,
  toolLog,
  turns,
} from "../support/api.js";
import { toolbay } from "../support/runtime.js";
import { missing, START_MS, startPostgres, startS3 } from "../support/servers.js";

const RUNS = Number(process.env.TOOLBAY_TEST_RUNS ?? 1000);
const LIMIT_MS = 20 * 60_000;

/** Does a task for each item, a few at a time. */
async function forEach<Item>(items: readonly Item[], task: (item: Item) => Promise<unknown>) {
  const left = items.values();
  const submit = async () => {
    for (const item of left) await task(item);
  };
  await Promise.all(Array.from({ length: 8 }, submit));
}

describe.skipIf(missing("postgresql"))("on PostgreSQL", () => {
  async function database() {
    const postgres = await startPostgres();
    onTestFinished(() => postgres.stop());
    // The server trusts any password.
    return { postgres, env: { TOOLBAY_STORE: postgres.url.replace("@", ":hunter2@") } };
  }

  test(`two servers and three workers finish ${RUNS} runs, through kills and a restart of the database`, {
    timeout: LIMIT_MS,
  }, async () => {
    const [{ starts }, { postgres, env }] = [toolLog(), await database()];
    const launch = (command: string) => start([command, AGENT, "--lease", "5"], { env });
    const [servers, workers] = await Promise.all([
      Promise.all([launch("serve"), launch("serve")]),
      Promise.all([launch("worker"), launch("worker"), launch("worker")]),
    ]);
    const keys = servers.flatMap(({ key }) => key ?? []);
    expect(keys).toHaveLength(1);
    const [approverKey] = servers.flatMap(({ approverKey }) => approverKey ?? []);

    let [isOver, deaths, requests] = [false, 0, 0];
    onTestFinished(() => {
      isOver = true;
    });
    const supervise = async (at: number) => {
      for (; !isOver; await sleep(100)) {
        const { signalCode, exitCode } = workers[at]?.child ?? {};
        expect(exitCode, workers[at]?.log()).toBeNull();
        if (!signalCode) continue;
        deaths++;
        // It can't start while the database is away, and a tool may kill it before it has said that it is up.
        workers[at] = await eventually(() => launch("worker"), LIMIT_MS);
      }
    };
    /** Asks each server in turn, as a client should while they say to try again. */
    const ask = async (send: (api: Client) => ReturnType<Client["get"]>, key = keys[0]): Promise<Json> => {
      for (; !isOver; await sleep(200)) {
        const { status, body } = await send(client(key, servers[requests++ % 2]?.url));
        if (status !== 503 && status !== 429 && body.error?.code !== "in_progress") return body;
      }
      return {};
    };

    const numbers = Array.from({ length: RUNS }, (_, n) => n);
    /** Some runs take their worker down in the middle of a plain call, and some in the middle of an approved one. */
    const fatal = (n: number) => ({ look: n % 250 === 20, refund: n % 250 === 61 });
    const ids: string[] = [];
    const submit = async (n: number) => {
      const look = (tag: string, dies = false): [string, unknown] => ["look", { tag: `${tag}-${n}`, ms: 20, dies }];
      const refund = { tag: `refund-${n}`, cents: n, ms: 20, dies: fatal(n).refund };
      const body = turns([look("before", fatal(n).look)], [["refund", refund], look("beside")]);
      ids[n] = (await ask((api) => api.post("/v1/runs", body, { "idempotency-key": `run-${n}` }))).id;
    };
    const approved = new Set<string>();
    const decide = async ({ id, runId, input }: Json) => {
      const action = input.cents % 10 === 3 ? "deny" : "approve";
      if (action === "approve") approved.add(input.tag);
      const [path, body] = input.cents % 2 ? [`/v1/runs/${runId}`, { callId: id }] : [`/v1/calls/${id}`, {}];
      await ask((api) => api.post(`${path}/${action}`, body, { "idempotency-key": id }), approverKey);
    };
    const approver = async () => {
      for (; !isOver; await sleep(500))
        await forEach((await ask((api) => api.get("/v1/approvals"), approverKey)).approvals ?? [], decide);
    };
    const disrupt = async () => {
      for (let step = 1; step <= 7; step++) {
        while (starts().length < (step * RUNS) / 4 && !isOver) await sleep(100);
        if (step === 4) await postgres.restart();
        else workers[step % 3]?.child.kill("SIGKILL");
      }
    };
    const runs: Json[] = [];
    const finish = async () => {
      await forEach(numbers, submit);
      await forEach(numbers, async (n) => {
        for (; !isOver; await sleep(500)) {
          runs[n] = await ask((api) => api.get(`/v1/runs/${ids[n]}`));
          if (!["queued", "running", "waiting"].includes(runs[n].status)) return;
        }
      });
      isOver = true;
    };
    await Promise.all([finish(), approver(), disrupt(), ...[0, 1, 2].map(supervise)]);

    const started = new Set(starts());
    expect(starts().length, "no call started twice").toBe(started.size);
    expect(new Set(ids).size).toBe(RUNS);
    expect(runs.filter(({ status }) => status !== "done")).toEqual([]);
    expect([...started].filter((tag) => tag.startsWith("refund") && !approved.has(tag))).toEqual([]);
    for (const [n, { text }] of runs.entries()) {
      const answers: string[] = JSON.parse(text);
      expect(answers).toHaveLength(3);
      for (const [at, tag] of [`before-${n}`, `refund-${n}`, `beside-${n}`].entries()) {
        if (answers[at]?.includes(`"tag":"${tag}"`)) expect(started.has(tag), tag).toBe(true);
      }
      if (fatal(n).look) expect(answers[0]).not.toContain('"tag"');
    }
    const statuses = runs.flatMap(({ calls }) => calls.map(({ status }: Json) => status));
    expect(statuses).toContain("unknown");
    expect(statuses.filter((status) => status === "ok").length).toBeGreaterThan(RUNS);
    expect(deaths).toBeGreaterThanOrEqual(3);

    const api = client(keys[0], servers[0]?.url);
    for (const id of ids.filter((_, n) => n % 20 === 0)) {
      const events = await (await api.stream(`/v1/runs/${id}/events`)).upTo();
      expect([events.map(({ seq }) => seq), events.at(-1).type]).toEqual([events.map((_, at) => at), "done"]);
    }
    for (const { log, stop } of [...servers, ...workers]) {
      expect(log()).not.toContain("hunter2");
      expect(await stop("SIGTERM")).toBe(0);
    }
  });

  test("while the database is away a gated call fails closed, and a run at work is held and not lost", {
    timeout: START_MS,
  }, async () => {
    const [{ starts, go, letGo, logged }, { postgres, env }] = [toolLog(), await database()];
    env.TOOLBAY_STORE += "?schema=desk&pool_size=4";
    const [server] = await Promise.all([
      start(["serve", SAMPLE_TOOLS], { env }),
      start(["worker", SAMPLE_TOOLS], { env }),
    ]);
    const api = client(server.key, server.url);
    const body = turns([["look", { tag: "a", until: go }]], [["look", { tag: "b" }]]);
    const path = `/v1/runs/${(await api.post("/v1/runs", body)).body.id}`;
    await logged("start a");

    await postgres.down();
    letGo();
    const refund = () => api.post("/v1/calls", { name: "refund", arguments: { tag: "c" } });
    for (const answer of [await refund(), await api.get("/health"), await api.post("/v1/runs", turns())]) {
      expect(answer.body.error.code).toBe("store_unavailable");
      expect(answer.text).not.toContain("127.0.0.1");
    }
    expect(starts()).toEqual(["a"]);

    await postgres.up();
    expect((await api.until(path, "done")).calls).toMatchObject([{ status: "ok" }, { status: "ok" }]);
    await eventually(async () => expect((await refund()).body.status).toBe("pending"));
    expect(starts()).toEqual(["a", "b"]);
    expect(server.log()).not.toContain("hunter2");
  });

  describe.skipIf(missing("seaweedfs"))("with S3", () => {
    let s3: Awaited<ReturnType<typeof startS3>>;
    beforeAll(async () => {
      s3 = await startS3();
    }, START_MS);
    afterAll(() => s3?.stop());

    test("a run waits for a worker, and a server reads the artifact that the worker stored", {
      timeout: START_MS,
    }, async () => {
      const env = { ...(await database()).env, ...s3.env };
      expect((await toolbay(["keys", "list", "--store", env.TOOLBAY_STORE])).stderr).toContain("there is no store");
      const args = [SAMPLE_TOOLS, "--artifacts", `s3://${s3.bucket}/runs`];
      const server = await start(["serve", ...args], { env });
      const api = client(server.key, server.url);
      const path = `/v1/runs/${(await api.post("/v1/runs", turns([["report", {}]]))).body.id}`;
      await sleep(1500);
      expect((await api.get(path)).body.status).toBe("queued");

      await start(["worker", ...args], { env });
      const [{ id }] = (await api.until(path, "done")).calls;
      expect((await api.get(`/v1/artifacts/${id}`)).body).toBe("x".repeat(200_000));
      expect(await s3.keys()).toContainEqual(expect.stringContaining(id));
    });
  });
});
