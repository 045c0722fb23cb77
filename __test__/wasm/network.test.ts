import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { wasmEnv } from "toolbay";
import { describe, expect, onTestFinished, test } from "vitest";
import { loopbackCertificate } from "../support/certificate.js";
import { emitted, folder, guestTool, inProcess, PROBE, probe, runtimeWith } from "../support/wasm.js";

const denied = { err: expect.stringContaining("HttpRequestDenied") };
const get = (url: string, more = {}) => ({ op: "http", url, ...more });

const reflect: RequestListener = async (request, response) => {
  const { method, url, headers } = request;
  response.end([method, url, headers.host, headers["x-note"], await text(request)].join("|"));
};

/** A server on loopback that counts its connections. */
async function serve(listener = reflect, tls?: { key: Buffer; cert: Buffer }) {
  const server = (tls ? createTlsServer(tls, listener) : createServer(listener)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  const host = `127.0.0.1:${port}`;
  const served = { port, host, origin: `${tls ? "https" : "http"}://${host}`, connections: 0 };
  server.on("connection", () => served.connections++);
  return served;
}

test("a listed origin can be called, with a method, headers and a body", async () => {
  const { origin, host } = await serve();
  const { steps } = await probe({ network: [origin] });
  const body = "b".repeat(300_000);
  expect(
    await steps(get(`${origin}/a?b=1`), get(`${origin}/`, { method: "PUT", headers: { "x-note": "hi" }, body })),
  ).toEqual([
    { ok: { status: 200, body: `GET|/a?b=1|${host}||` } },
    { ok: { status: 200, body: `PUT|/|${host}|hi|${body}` } },
  ]);
});

test("nothing can be called by default, and the app is told why", async () => {
  const server = await serve();
  const { runtime, call } = await probe();
  const result = await call(get(`${server.origin}/path?token=1`));
  expect(result.value).toEqual([denied]);
  expect(await emitted(runtime, result.id)).toEqual([
    ["network_denied", { origin: server.origin, reason: expect.stringContaining("network list") }],
  ]);
  expect(server.connections).toBe(0);
});

test("another port, scheme or name of the same machine is refused", async () => {
  const [listed, other] = [await serve(), await serve()];
  const { steps } = await probe({ network: [listed.origin] });
  const results = await steps(
    get(`${other.origin}/`),
    get(`https://${listed.host}/`),
    get(`http://localhost:${listed.port}/`),
    get(`${listed.origin}/`, { method: "CONNECT" }),
    get(`http://${listed.host}@${other.host}/`),
    get(`${listed.origin}/`, { headers: { host: other.host } }),
  );
  expect(results).toEqual([...Array(4).fill(denied), ...Array(2).fill({ err: expect.any(String) })]);
  expect([listed.connections, other.connections]).toEqual([0, 0]);
});

test("a name that resolves to a private address needs that address listed, for that port", async () => {
  const [server, other] = [await serve(), await serve()];
  const named = `http://localhost:${server.port}`;
  for (const network of [[named], [named, other.origin]]) {
    const { steps } = await probe({ network });
    expect(await steps(get(`${named}/`))).toEqual([{ err: expect.stringContaining("DestinationIpProhibited") }]);
  }
  expect(server.connections).toBe(0);
  const { steps } = await probe({ network: [named, server.origin] });
  expect(await steps(get(`${named}/`))).toMatchObject([{ ok: { status: 200 } }]);
});

test("a redirect is handed to the guest, not followed", async () => {
  const other = await serve();
  const { origin } = await serve((_, response) => response.writeHead(302, { location: other.origin }).end());
  const { steps } = await probe({ network: [origin] });
  expect(await steps(get(`${origin}/`))).toMatchObject([{ ok: { status: 302 } }]);
  expect(other.connections).toBe(0);
});

test("proxy variables are ignored", async () => {
  const [server, proxy] = [await serve(), await serve()];
  const program = `
    const call = await open(PROBE, { network: ["${server.origin}"] });
    console.log(JSON.stringify((await call({ steps: [{ op: "http", url: "${server.origin}/" }] })).value));`;
  const env = { http_proxy: proxy.origin, HTTP_PROXY: proxy.origin, no_proxy: "", NO_PROXY: "" };
  expect(await inProcess(program, { env })).toMatchObject([{ ok: { status: 200 } }]);
  expect([server.connections, proxy.connections]).toEqual([1, 0]);
});

test("raw sockets and name lookups are refused, even to a listed origin", async () => {
  const server = await serve();
  const udp = createSocket("udp4").bind(0, "127.0.0.1");
  await once(udp, "listening");
  onTestFinished(() => void udp.close());
  const { steps } = await probe({ network: [server.origin] });
  expect(
    await steps(
      { op: "tcp", address: server.host },
      { op: "udp", address: `127.0.0.1:${udp.address().port}` },
      { op: "lookup", name: "localhost" },
    ),
  ).toEqual(Array(3).fill({ err: expect.any(String) }));
  expect(server.connections).toBe(0);
});

test("a server that stalls ends in the guest's own timeout, or else the call's, which hangs up", async () => {
  let open = 0;
  const { origin } = await serve((request, response) => {
    open++;
    response.on("close", () => open--);
    if (request.url === "/body") response.write("start");
  });
  const { steps } = await probe({ network: [origin] });
  expect(await steps(get(`${origin}/head`, { timeoutMs: 200 }), get(`${origin}/body`, { timeoutMs: 200 }))).toEqual([
    { err: expect.stringContaining("Timeout") },
    { err: expect.stringMatching(/timeout/i) },
  ]);
  const { call } = await probe({ network: [origin] }, { timeoutMs: 500 });
  expect((await call(get(`${origin}/head`))).status).toBe("timeout");
  await expect.poll(() => open, { timeout: 10_000 }).toBe(0);
});

test("HTTPS checks the certificate, for guests and downloads, and trusts NODE_EXTRA_CA_CERTS", async () => {
  const { file: cert, ...tls } = loopbackCertificate();
  const { origin } = await serve(
    (request, response) => response.end(request.url === "/probe.wasm" ? readFileSync(PROBE) : "hello"),
    tls,
  );

  const { steps } = await probe({ network: [origin] });
  expect(await steps(get(`${origin}/`))).toEqual([{ err: expect.stringContaining("TlsCertificateError") }]);

  const program = `
    const sha256 = (await import("node:crypto")).hash("sha256", (await import("node:fs")).readFileSync(PROBE));
    const call = await open(["${origin}/probe.wasm", { sha256 }], { network: ["${origin}"] });
    console.log(JSON.stringify((await call({ steps: [{ op: "http", url: "${origin}/" }] })).value));`;
  const env = { TOOLBAY_CACHE_DIR: folder(), no_proxy: "127.0.0.1", NO_PROXY: "127.0.0.1" };
  await expect(inProcess(program, { env })).rejects.toThrow(/can't be downloaded: .*certificate/);
  expect(await inProcess(program, { env: { ...env, NODE_EXTRA_CA_CERTS: cert } })).toEqual([
    { ok: { status: 200, body: "hello" } },
  ]);
}, 60_000);

test.each([
  "*",
  "",
  "https://*",
  "https://a.*.example.com",
  "https://*example.com",
  "https://*.10.0.0.1",
  "https://example.com/v1",
  "https://example.com:*",
  "https://user:hunter2@example.com",
  "ftp://example.com",
])("the entry %j is refused at once, with the right syntax", (entry) => {
  const place = () => runtimeWith({ tools: [guestTool(PROBE)({ env: wasmEnv({ network: [entry] }) })] });
  expect(place).toThrow(/network\[0\].*"https:\/\/\*\.example\.com"/);
  expect(place).not.toThrow(/hunter2/);
});

describe("an origin's headers", () => {
  const KEY = "kept-from-the-guest-0123";
  const headers = { Authorization: `Bearer ${KEY}`, "x-note": "from the host, at some length" };

  async function recording(answer: RequestListener = (_, response) => response.end()) {
    const seen: unknown[][] = [];
    const server = await serve((request, response) => {
      seen.push([request.headers.authorization, request.headers["x-note"]]);
      answer(request, response);
    });
    return { origin: server.origin, seen };
  }

  test("replace the guest's own, and go to no other origin, after a redirect either", async () => {
    const other = await recording();
    const own = await recording((_, response) => response.writeHead(307, { location: `${other.origin}/` }).end());
    const { steps } = await probe({ network: [own.origin, other.origin, { origin: own.origin, headers }] });
    const forged = { headers: { authorization: "Bearer mine" } };
    expect(await steps(get(`${own.origin}/`, forged))).toMatchObject([{ ok: { status: 307 } }]);
    expect([own.seen, other.seen]).toEqual([[Object.values(headers)], []]);
    await steps(get(`${other.origin}/`));
    expect(other.seen).toEqual([[undefined, undefined]]);
  });

  test("can't be read back by TRACE, and a key that a server echoes is masked", async () => {
    const { origin, seen } = await recording((request, response) => response.end(request.rawHeaders.join("|")));
    const { call } = await probe({ network: [{ origin, headers }] });
    const { value, content } = await call(get(`${origin}/`, { method: "TRACE" }), get(`${origin}/`));
    expect(value).toEqual([denied, { ok: { status: 200, body: expect.stringContaining("Bearer [secret]") } }]);
    expect([seen.length, content.includes(KEY), content.includes(headers["x-note"])]).toEqual([1, false, true]);
  });

  test.each([
    [{ headers: { authorization: undefined } }, "network[0].headers.authorization is undefined"],
    [{ headers: { authorization: `${KEY}\r\nx-admin: 1` } }, "line break"],
    [{ headers: { [`authorization: ${KEY}`]: "" } }, "name isn't valid"],
    [{ headers: { Host: "example.com" } }, "can't set the host header"],
    [{ headers: { "X-Key": KEY, "x-key": KEY } }, "x-key header twice"],
    [{ headers: new Headers(headers) }, "must be an object of strings"],
    [{ header: headers }, "has no option header"],
    [{ origin: undefined, headers }, "must be an origin"],
  ])("are refused at once if they are mistaken, and not quoted: %#", (entry, problem) => {
    const make = () => wasmEnv({ network: [{ origin: "https://api.example.com", ...entry } as never] });
    expect(make).toThrow(problem);
    expect(make).not.toThrow(KEY);
  });
});
