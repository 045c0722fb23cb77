// That looking calls up costs what the page does, however many calls there are and however large.
//
//   node bench/history.mjs [--dir FOLDER] [--calls N]
//
// FOLDER picks SQLite's disk. PostgreSQL is started as the tests start it, and left out if it isn't installed.
// Every answer is checked. The exit code is 1 if a figure misses its target.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { createJiti } from "jiti";
import { createRuntime, defineTool } from "toolbay";
import { createApiHandler } from "toolbay/server";
import { median } from "./measure.mjs";

const { values } = parseArgs({
  options: { dir: { type: "string", default: tmpdir() }, calls: { type: "string", default: "100000" } },
});
const [MANY, LARGE, tenantId] = [Number(values.calls), 200, "acme"];

const input = { type: "object", additionalProperties: true };
const tools = ["refund", "close"].map((name) =>
  defineTool({ name, input, needsApproval: true, execute: () => "Done." }),
);

/** Parks calls. The first 50 are a rare user's, to a rare tool, and are denied, so that a scan would come to them last. */
async function filled(store, count, note = "The parcel came late.") {
  const runtime = createRuntime({ tools, store });
  let made = 0;
  const work = async () => {
    while (made < count) {
      const number = made++;
      const [name, userId] = number < 50 ? ["close", "rare"] : ["refund", `user-${number % 100}`];
      const request = { name, arguments: { order: `A-${number}-Z`, note } };
      const { id } = await runtime.call(request, { tenantId, userId, sessionId: `chat-${Math.floor(number / 50)}` });
      if (number < 50 && count > LARGE) await runtime.approvals.deny(id, { by: "ann" });
    }
  };
  await Promise.all(Array.from({ length: count > LARGE ? 200 : 4 }, work));
  return runtime;
}

/** Each one's median time, in milliseconds. They take turns, so that a busy machine slows them alike. */
async function timed(contenders, samples) {
  const times = contenders.map(() => []);
  for (let sample = 0; sample < samples; sample++) {
    for (const [place, run] of contenders.entries()) {
      const start = performance.now();
      await run();
      times[place].push(performance.now() - start);
    }
  }
  return times.map(median);
}

function report(what, [few, many], { ratio = Infinity, ms = Infinity }) {
  const isMet = many / few <= ratio && many <= ms;
  const target = ms < Infinity ? `${ms} ms` : `${ratio}x`;
  const figures = `${few.toFixed(2).padStart(8)} ms ${many.toFixed(2).padStart(8)} ms ${(many / few).toFixed(2).padStart(6)}x`;
  console.log(`  ${what.padEnd(44)}${figures}, at most ${target}: ${isMet ? "met" : "MISSED"}`);
  if (!isMet) process.exitCode = 1;
}

/** Times a request to a server on each runtime, and then closes them. */
async function timedOverHttp(runtimes, path, check, samples) {
  const apis = runtimes.map((runtime) => createApiHandler(runtime, { limits: { requestsPerSecond: 1e6 } }));
  const requests = apis.map(async (api) => {
    const { key } = await api.keys.create({ tenantId, scopes: ["approve"] });
    const request = () => new Request(`http://localhost${path}`, { headers: { authorization: `Bearer ${key}` } });
    return async () => check(await (await api.fetch(request())).text());
  });
  const times = await timed(await Promise.all(requests), samples);
  await Promise.all(apis.map((api) => api.close()));
  await Promise.all(runtimes.map((runtime) => runtime.close()));
  return times;
}

async function measure(kind, storeNamed) {
  console.log(`\n${kind}, among ${MANY / 10} calls and among ${MANY}`);
  const runtimes = [await filled(storeNamed("few"), MANY / 10), await filled(storeNamed("many"), MANY)];
  const lists = (filter, length) =>
    runtimes.map((runtime) => async () => {
      assert.equal((await runtime.calls.list({ tenantId, ...filter, limit: 50 })).calls.length, length);
    });
  for (const filter of [
    {},
    { userId: "rare" },
    { sessionId: "chat-1" },
    { name: "close" },
    { status: "denied" },
    { decidedBy: "ann" },
    { userId: "rare", name: "close", order: "oldest" },
  ]) {
    report(`A page by ${Object.keys(filter).join(", ") || "tenant"}`, await timed(lists(filter, 50), 51), { ratio: 2 });
  }
  report("A text that one call has", await timed(lists({ text: "a-7-z" }, 1), 7), { ms: 300 });
  const isOne = (text) => assert.equal(JSON.parse(text).approvals.length, 1);
  report("GET /v1/approvals?limit=1", await timedOverHttp(runtimes, "/v1/approvals?limit=1", isOne, 51), { ratio: 2 });

  console.log(`${kind}, among ${LARGE / 10} calls of 1 MB and among ${LARGE}`);
  const note = "x".repeat(1e6);
  const large = [await filled(storeNamed("some"), LARGE / 10, note), await filled(storeNamed("large"), LARGE, note)];
  const isCapped = (text) => assert(text.length > 8e6 && text.length < 10e6);
  report("GET /v1/calls?limit=200", await timedOverHttp(large, "/v1/calls?limit=200", isCapped, 7), { ratio: 2 });
}

const { missing, startPostgres } = await createJiti(import.meta.url).import("../__test__/support/servers.ts");
const folder = mkdtempSync(join(values.dir, "toolbay-bench-"));
let server;
try {
  await measure("SQLite", (name) => join(folder, `${name}.db`));
  if (!missing("postgresql")) {
    server = await startPostgres();
    await measure("PostgreSQL", (name) => `${server.url}?schema=${name}`);
  }
} finally {
  await server?.stop();
  rmSync(folder, { recursive: true, force: true });
}
