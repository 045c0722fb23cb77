// `fetch`, with undici's classes. The host hands redirects back, so they are followed here, and each is checked anew.

// This defines how a body is converted, which `Request` needs as it loads.
import "undici/lib/web/fetch/response.js";
import { FormData } from "undici/lib/web/fetch/formdata.js";
import { Headers } from "undici/lib/web/fetch/headers.js";
import { Request } from "undici/lib/web/fetch/request.js";
import { fromInnerResponse, makeResponse, Response } from "undici/lib/web/fetch/response.js";
import { defineGlobals } from "../native.js";
import { decompressed } from "./decompress.js";
import { type Incoming, networkError, send } from "./http.js";

/** Node's table, which the build puts in. WASI doesn't pass on the text that the server sent. */
declare const STATUS_CODES: Record<number, string>;

const MOST_REDIRECTS = 20;
const REDIRECTS = [301, 302, 303, 307, 308];
const WITHOUT_BODY = [101, 204, 205, 304];
const BODY_HEADERS = ["content-encoding", "content-language", "content-location", "content-type"];
const CREDENTIAL_HEADERS = ["authorization", "proxy-authorization", "cookie"];

async function fetch(input: string | URL | globalThis.Request, init?: RequestInit): Promise<globalThis.Response> {
  // After an await, a stack no longer shows the caller.
  const { stack } = new Error();
  try {
    return await follow(new Request(input, init));
  } catch (error) {
    if (error instanceof TypeError) Reflect.set(error, "stack", `${error.stack}${stack}`);
    throw error;
  }
}

async function follow(request: globalThis.Request): Promise<globalThis.Response> {
  const { signal, redirect } = request;
  signal.throwIfAborted();
  const headers = new Headers(request.headers);
  if (!headers.has("accept")) headers.set("accept", "*/*");
  if (!headers.has("user-agent")) headers.set("user-agent", "toolbay");
  // Decompressing is slow in an interpreter. Some servers compress all the same.
  headers.set("accept-encoding", "identity");
  let { method } = request;
  let body = request.body === null ? undefined : new Uint8Array(await request.arrayBuffer());
  let url = new URL(request.url);

  for (const visited = [url]; visited.length <= MOST_REDIRECTS + 1; visited.push(url)) {
    if (!/^https?:$/.test(url.protocol)) throw networkError(`only http and https can be fetched, not ${url.protocol}`);
    if (body !== undefined || method === "POST" || method === "PUT")
      headers.set("content-length", `${body?.length ?? 0}`);
    else headers.delete("content-length");
    const incoming = await send({ url, method, headers: [...headers], body, signal });
    const { status } = incoming;
    const location = incoming.headers.find(([name]) => name === "location")?.[1];
    if (!REDIRECTS.includes(status) || location === undefined || redirect === "manual") {
      return response(incoming, method, visited);
    }

    incoming.body.cancel().catch(() => {});
    if (redirect === "error") throw networkError(`${url.origin} answered with a redirect`);
    // A header's characters are bytes, which a URL holds escaped.
    const escaped = location.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);
    if (!URL.canParse(escaped, url.href)) throw networkError(`${url.origin} redirected to an invalid URL`);
    const next = new URL(escaped, url);
    if (next.origin !== url.origin) for (const name of CREDENTIAL_HEADERS) headers.delete(name);
    if (status === 303 ? method !== "HEAD" : status < 303 && method === "POST") {
      [method, body] = ["GET", undefined];
      for (const name of BODY_HEADERS) headers.delete(name);
    }
    url = next;
  }
  throw networkError(`there were more than ${MOST_REDIRECTS} redirects`);
}

function response({ status, headers, body }: Incoming, method: string, urlList: URL[]): globalThis.Response {
  const hasBody = method !== "HEAD" && !WITHOUT_BODY.includes(status);
  const inner = makeResponse({
    type: "basic",
    status,
    statusText: STATUS_CODES[status] ?? "",
    urlList,
    body: hasBody ? { stream: decompressed(body, headers), source: null, length: null } : null,
  });
  for (const [name, value] of headers) inner.headersList.append(name, value, true);
  return fromInnerResponse(inner, "immutable");
}

defineGlobals({ fetch, FormData, Headers, Request, Response });
