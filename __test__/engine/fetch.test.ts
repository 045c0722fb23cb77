import type { RequestListener, ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { guest, inNode, type Work } from "../support/engine.js";
import { listen } from "../support/loopback.js";
import { giving, project, valueFrom } from "../support/sandboxed.js";

const serve = async (listener: RequestListener) => (await listen(listener)).url;

/** Redirects as the query says, or else tells what it was sent. */
const reflect: RequestListener = async (request, response) => {
  const { method, url = "", headers } = request;
  const query = new URLSearchParams(url.split("?")[1]);
  const body = await buffer(request);
  const status = Number(query.get("status") ?? 200);
  if (query.has("to")) return void response.writeHead(status, { location: query.get("to") || url }).end();
  const seen = ["authorization", "content-type", "content-length", "x-note"].map((name) => headers[name]);
  response.writeHead(status, { "set-cookie": ["a=1", "b=2"], "x-latin": "é" });
  response.end(JSON.stringify([method, url, seen, body.length, `${body.subarray(-20)}`]));
};

test("requests and responses are as in Node", async () => {
  const origin = await serve(reflect);
  const work: Work<string> = async (_, origin) => {
    const requests: [string, RequestInit?][] = [
      ["/é?a=b c#hash", { headers: { "x-note": "é" } }],
      ["/", { method: "POST", body: "é".repeat(1_500_000) }],
      ["/", { method: "PUT" }],
      ["/", { method: "PATCH", body: new Blob(["a"], { type: "text/x" }) }],
      ["/", { method: "HEAD" }],
      ["/?status=204"],
      ["/?status=404"],
    ];
    const answers = requests.map(async ([path, init]) => {
      const response = await fetch(new Request(origin + path, init));
      const { status, statusText, ok, url, type, headers } = response;
      return [status, statusText, ok, url, type, headers.getSetCookie(), headers.get("x-latin"), await response.text()];
    });
    return Promise.all(answers);
  };
  expect(await (await guest({ network: [origin] })).run(work, origin)).toEqual(await inNode(work, origin));
});

test("redirects are followed as in Node, and credentials stay with their origin", async () => {
  const origins = [await serve(reflect), await serve(reflect)];
  const work: Work<string[]> = (_, [origin, other]) => {
    const post = { method: "POST", body: "b", headers: { authorization: "key" } };
    const requests: [string, RequestInit?][] = [
      ...[301, 302, 303, 307, 308].map((status): [string, RequestInit] => [`status=${status}&to=/next`, post]),
      [`status=307&to=${other}/next`, post],
      ["status=302&to=/next", { redirect: "manual" }],
      ["status=302&to=/next", { redirect: "error" }],
      ["status=302&to="],
      ["status=302&to=file:///a"],
    ];
    const read = async (got: Response) => [got.status, got.url, got.redirected, await got.text()];
    return Promise.all(requests.map(([query, init]) => fetch(`${origin}/?${query}`, init).then(read, (e) => e.name)));
  };
  expect(await (await guest({ network: origins })).run(work, origins)).toEqual(await inNode(work, origins));
});

test("an origin that isn't granted is refused, after a redirect too", async () => {
  let reached = 0;
  const [origin, other] = [await serve(reflect), await serve((_, response) => response.end(`${++reached}`))];
  const { run } = await guest({ network: [origin] });
  const urls = [other, `${origin}/?status=302&to=${other}`];
  const errors = await run((_, urls) => Promise.all(urls.map((url) => fetch(url).catch(String))), urls);
  expect(errors).toEqual(urls.map(() => expect.stringContaining(`TypeError: fetch failed: ${other} is not granted`)));
  expect(reached).toBe(0);
});

test("requests overlap, with each other and with timers", async () => {
  const held: ServerResponse[] = [];
  const origin = await serve((_, response) => {
    if (held.push(response) === 20) for (const each of held) each.end("ok");
  });
  const work: Work<string> = async ({ timers }, origin) => {
    const get = async (_: unknown, index: number) => (await timers.setTimeout(index).then(() => fetch(origin))).text();
    return Promise.all(Array.from({ length: 20 }, get));
  };
  expect(await (await guest({ network: [origin] })).run(work, origin)).toEqual(Array(20).fill("ok"));
});

test("more requests than a guest has handles for take turns, though their bodies go unread", async () => {
  const origin = await serve((_, response) => response.end("unread"));
  const work: Work<string> = async (_, origin) =>
    (await Promise.all(Array.from({ length: 300 }, () => fetch(origin)))).filter(({ ok }) => ok).length;
  expect(await (await guest({ network: [origin] })).run(work, origin)).toBe(300);
});

test("a body streams, and a signal stops a request before or after its headers", async () => {
  const origin = await serve((request, response) => request.url === "/stream" && response.write("first"));
  const work: Work<string> = async (_, origin) => {
    const silent = new Request(new Request(origin, { signal: AbortSignal.timeout(20) }));
    const controller = new AbortController();
    const { body } = await fetch(`${origin}/stream`, { signal: controller.signal });
    const timedOut = await fetch(silent).catch(({ name }) => name);
    const reader = (body as ReadableStream).pipeThrough(new TextDecoderStream()).getReader();
    const first = await reader.read();
    setTimeout(() => controller.abort(), 5);
    return [timedOut, first.value, await reader.read().catch(({ name }) => name)];
  };
  expect(await (await guest({ network: [origin] })).run(work, origin)).toEqual(["TimeoutError", "first", "AbortError"]);
});

test("a body that is compressed unasked is read as Node reads it", async () => {
  const text = Array.from({ length: 5000 }, (_, index) => `é${index * index}`).join();
  const answers: [string, Buffer][] = [
    ["gzip", gzipSync(text)],
    ["X-GZIP", Buffer.concat([gzipSync("two "), gzipSync("members")])],
    ["gzip", Buffer.alloc(0)],
    ["deflate", deflateSync(text)],
    ["deflate", deflateRawSync("raw")],
    ["deflate, gzip", gzipSync(deflateSync("twice"))],
  ];
  const origin = await serve((request, response) => {
    const [coding, bytes] = answers[Number(request.url?.slice(1))] as [string, Buffer];
    response.writeHead(200, { "content-encoding": coding }).write(bytes.subarray(0, 5));
    setTimeout(() => response.end(bytes.subarray(5)), 5);
  });
  const urls = answers.map((_, index) => `${origin}/${index}`);
  const work: Work<string[]> = (_, urls) => Promise.all(urls.map(async (url) => (await fetch(url)).text()));
  expect(await (await guest({ network: [origin] })).run(work, urls)).toEqual(await inNode(work, urls));
});

test("a body that is cut off or can't be decompressed is an error, not a wrong text", async () => {
  const origin = await serve((request, response) => {
    if (request.url === "/br") response.writeHead(200, { "content-encoding": "br" }).end(brotliCompressSync("text"));
    else if (request.url === "/gzip")
      response.writeHead(200, { "content-encoding": "gzip" }).end(gzipSync("some longer text").subarray(0, -14));
    else response.writeHead(200, { "content-length": 10 }).write("half", () => response.destroy());
  });
  const work: Work<string[]> = (_, urls) =>
    Promise.all(
      urls.map((url) =>
        fetch(url)
          .then((response) => response.text())
          .catch(String),
      ),
    );
  expect(await (await guest({ network: [origin] })).run(work, [origin, `${origin}/br`, `${origin}/gzip`])).toEqual([
    expect.stringContaining("TypeError: fetch failed"),
    expect.stringContaining("compressed"),
    expect.stringContaining("not valid gzip"),
  ]);
});

test("a request that fails after an await names the author's line", async () => {
  const folder = project({ "tools.ts": giving('fetch("http://127.0.0.1:1", { method: "POST", body: "x" })') });
  await expect(valueFrom("./tools.ts", { from: folder })).rejects.toThrow(/not granted.*\(at tools\.ts:2\)/);
});
