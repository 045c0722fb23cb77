// A result whose `_meta` is `null` is discarded by the SDKs' transports as they parse it, so it is mended as text.

import { isObject } from "../../define/fields.js";
import { MESSAGE_BYTES } from "../options.js";
import { WholeLines } from "./whole-lines.js";

type Fetch = (url: string | URL, init?: RequestInit) => Promise<Response>;

/** Neither SDK has a hook for this. The stdio transports of both have the first, and the HTTP ones the second. */
interface Transport {
  _readBuffer?: { append(chunk: Buffer): void };
  _fetch?: Fetch | undefined;
  /** Only SDK 2 has it. SDK 1 keeps its redirect policy in the identity of `_fetch`, so one that is set must stay. */
  _redirects?: unknown;
}

const NULL_META = /"_meta"\s*:\s*null/;
const mended = new WeakSet<object>();

export function dropNullMeta(transport: Transport & object): void {
  if (mended.has(transport)) return;
  mended.add(transport);
  const buffer = transport._readBuffer;
  if (buffer) {
    const [append, mend] = [buffer.append.bind(buffer), lineMender()];
    buffer.append = (chunk) => append(mend(chunk));
  } else if ("_fetch" in transport && (transport._redirects || !transport._fetch)) {
    const send = transport._fetch;
    transport._fetch = async (url, init) => mendResponse(await (send ?? fetch)(url, init));
  }
}

export function withoutNullMeta<Message>(message: Message): Message {
  if (isObject(message) && isObject(message.result) && message.result._meta === null) delete message.result._meta;
  return message;
}

function mendJson(text: string): string {
  try {
    return NULL_META.test(text) ? JSON.stringify(withoutNullMeta(JSON.parse(text))) : text;
  } catch {
    return text;
  }
}

/** Gives the whole lines so far, of stdio or of server-sent events. One that is too long is the transport's to refuse. */
function lineMender(): (chunk: Uint8Array) => Buffer {
  const whole = new WholeLines(MESSAGE_BYTES);
  return (chunk) => {
    const lines = whole.add(chunk);
    if (whole.isTooLong || !NULL_META.test(lines.toString("latin1"))) return lines;
    return Buffer.from(lines.toString().replace(/\{[^\r\n]*/g, mendJson));
  };
}

function mendResponse(response: Response): Response {
  const { status, body, headers } = response;
  const type = headers.get("content-type")?.toLowerCase() ?? "";
  if (status !== 200 || !body) return response;
  if (type.includes("application/json")) {
    const json = response.json.bind(response);
    return Object.defineProperty(response, "json", { value: () => json().then(withoutNullMeta) });
  }
  if (!type.includes("text/event-stream") || !(body instanceof ReadableStream)) return response;
  const mend = lineMender();
  const lines = new TransformStream({ transform: (chunk, output) => output.enqueue(mend(chunk)) });
  return new Response(body.pipeThrough(lines), response);
}
