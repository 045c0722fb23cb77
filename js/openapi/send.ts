// Sends a request, and turns its answer, or the lack of one, into a call's outcome.

import { messageOf } from "../define/errors.js";
import { type Ending, failure } from "../environments/imported-tools.js";
import { workMayGoOn } from "../runtime/remote-work.js";
import { wasNeverSent } from "../shared/connect-errors.js";
import { hasLogin } from "../shared/url.js";
import { readBody } from "../values/read-body.js";
import { textOf } from "../values/text.js";
import { isRead } from "./operations.js";
import type { ApiRequest } from "./request.js";

const MAX_REDIRECTS = 5;
const REDIRECTS = [301, 302, 303, 307, 308];
/** The server says that it did nothing, and may be asked again. */
const BUSY = [408, 429, 503];
/** A gateway passed the request on, and had no answer. */
const NO_ANSWER = [502, 504];
/** A `Link` header that leads to other pages of a list. */
const PAGING = /\brel\s*=\s*(?:"[^"]{0,100})?\b(?:next|prev|previous|first|last)\b/i;

export async function send(request: ApiRequest, signal: AbortSignal, maxBytes: number): Promise<Ending> {
  const isWrite = !isRead(request.method);
  const lost = (reason: string): Ending => {
    if (!isWrite) return failure("environment_error", `No whole answer came (${reason}).`, { retryable: true });
    workMayGoOn(signal);
    return { outcome: { status: "unknown", message: `The request was sent, but no result came back (${reason}).` } };
  };
  try {
    const response = await fetchWithinOrigin(request, signal);
    const { status, headers } = response;
    const line = `HTTP ${status} ${response.statusText}`.trim();
    // Without its status, so that an error's body is read whole too: cut short, it could end in half a credential.
    const read = await readBody(new Response(response.body, { headers }), signal, maxBytes).catch((error) => {
      if (status < 400 || signal.aborted) throw error;
      return { status: "ok", value: undefined } as const;
    });
    const body = read.status === "ok" && read.value !== "" ? read.value : undefined;
    const location = headers.get("location") ?? undefined;

    if (response.ok || (status === 303 && isWrite) || status === 304) {
      if (read.status !== "ok") {
        const message = `The request was carried out (${line}), but its answer is over maxResponseBytes (${maxBytes}).`;
        return failure("limit_exceeded", message, { retryable: false });
      }
      const shown = request.method === "HEAD" ? [...headers].filter(([name]) => name !== "set-cookie") : undefined;
      const bare = { status, ...(location && { location }), ...(shown && { headers: Object.fromEntries(shown) }) };
      const outcome = { status: "ok", value: response.ok && body !== undefined ? body : bare } as const;
      const link = headers.get("link") ?? "";
      // The value comes last, where the size policy can summarise it and keep what is before it.
      return !shown && PAGING.test(link)
        ? { outcome, content: `Link: ${link}\n${textOf(outcome.value)}` }
        : { outcome };
    }
    const wait = headers.get("retry-after");
    const heading = [line, location && `to ${location}, which was not followed`, wait && `Retry-After: ${wait}`];
    const text = body === undefined ? "" : textOf(body);
    const message = heading.filter(Boolean).join(", ") + (text ? `: ${text}` : "");
    // After a write, a 302 may lead to its result or to a sign-in page.
    if (isWrite && (NO_ANSWER.includes(status) || status === 302)) return lost(message);
    const retryable = BUSY.includes(status) || NO_ANSWER.includes(status);
    return failure("tool_error", message, { status, retryable, details: { status } });
  } catch (error) {
    const reason = messageOf((error as Error | undefined)?.cause ?? error);
    if (!wasNeverSent(error)) return lost(reason);
    return failure("environment_error", `The API can't be reached, so nothing was sent (${reason}).`, {
      retryable: true,
    });
  }
}

/** `fetch` would take an API key's header to another origin, and turn a redirected write into a GET. */
async function fetchWithinOrigin({ url: first, ...init }: ApiRequest, signal: AbortSignal): Promise<Response> {
  for (let url = first, count = 0; ; count++) {
    const response = await fetch(url, { ...init, signal, redirect: "manual" });
    const { status } = response;
    const location = response.headers.get("location");
    const repeats = isRead(init.method) ? REDIRECTS.includes(status) : status === 307 || status === 308;
    if (!repeats || !location || !URL.canParse(location, url.href) || count === MAX_REDIRECTS) return response;
    url = new URL(location, url);
    if (url.origin !== first.origin || url.protocol !== first.protocol || hasLogin(url)) return response;
    await response.body?.cancel();
  }
}
