// Learns the credentials of an MCP client's connection.

import { isObject } from "../../define/fields.js";
import { namesSecret, SentCredentials } from "../../environments/remote/http-credentials.js";

/** Neither SDK shows what it sends. The HTTP transports of both make each request's headers with this method. */
interface HttpTransport {
  _commonHeaders?(...args: unknown[]): Promise<ConstructorParameters<typeof Headers>[0]>;
}

const watched = new WeakMap<object, SentCredentials>();

/** Makes a request for a call, with the connection's credentials masked in all that the call reports. */
export async function maskingCredentials<T>(
  transport: HttpTransport | undefined,
  context: object,
  request: () => Promise<T>,
): Promise<T> {
  if (!transport?._commonHeaders) return request();
  const sent = watched.get(transport) ?? watch(transport, transport._commonHeaders);
  try {
    return await sent.maskDuring(context, request);
  } catch (error) {
    // The core doesn't read a protocol error's `data`, which the app gets in `error.cause`.
    if (isObject(error) && sent.areIn(error.data)) Reflect.deleteProperty(error, "data");
    throw error;
  }
}

/** Wraps the method rather than calling it, which sees a token that is refreshed mid-call and makes no extra auth request. */
function watch(transport: HttpTransport, makeHeaders: NonNullable<HttpTransport["_commonHeaders"]>): SentCredentials {
  const sent = new SentCredentials();
  watched.set(transport, sent);
  transport._commonHeaders = async (...args) => {
    const headers = await makeHeaders.apply(transport, args);
    for (const [name, value] of new Headers(headers)) if (namesSecret(name)) sent.add(value);
    return headers;
  };
  return sent;
}
