// Writes the request for a call's arguments.

import type { Json } from "../schemas/extensions.js";
import { METHOD_KEY, type Payload, writeBody } from "./body.js";
import { cookiesIn } from "./connection.js";
import type { AppValues, Input, Parameter } from "./input.js";
import { fillPath, queryIn, type Route } from "./path.js";
import { Refusal } from "./refusal.js";
import { joinPairs, toPairs, toText } from "./styles.js";

/** All that is known of an operation's requests before a call. */
export interface Endpoint extends Omit<Input, "schema"> {
  readonly method: string;
  readonly baseUrl: URL;
  readonly path: string;
  readonly routes: readonly Route[];
  readonly accept: string | undefined;
  readonly app: AppValues;
}

export interface ApiRequest {
  readonly method: string;
  readonly url: URL;
  readonly headers: Headers;
  readonly body: Payload["body"] | null;
}

/** Adds to `appHeaders`, which are for this call. Without them, it refuses only what no headers could mend. */
export function writeRequest(endpoint: Endpoint, input: Json, appHeaders: Headers | undefined): ApiRequest {
  const headers = appHeaders ?? new Headers();
  const { method, baseUrl, path, routes, parameters, accept } = endpoint;
  const inPath = new Map<string, string>();
  const query = [baseUrl.search.slice(1), queryIn(path).fixed];
  for (const parameter of parameters) {
    const { key, name, place, isJson } = parameter;
    const given = (Object.hasOwn(input, key) ? input[key] : undefined) ?? undefined;
    const value = isJson ? JSON.stringify(given) : given;
    const isHeader = place === "header" || place === "cookie";
    if (value === undefined && !(isHeader && appHeaders)) continue;
    if (isHeader) addHeader(headers, parameter, value);
    else if (place === "path") inPath.set(name, toText(name, value, parameter, encodeURIComponent));
    else query.push(queryOf(endpoint, parameter, value));
  }
  // Setting these, unlike parsing a joined text, can't change the host.
  const url = new URL(baseUrl);
  url.pathname = baseUrl.pathname.replace(/\/+$/, "") + fillPath(path, inPath, routes);
  url.search = query.filter(Boolean).join("&");

  const payload = endpoint.body && input.body !== undefined ? writeBody(endpoint.body, input.body) : undefined;
  if (payload) headers.delete("content-type");
  if (payload?.type) headers.set("content-type", payload.type);
  if (accept && !headers.has("accept")) headers.set("accept", accept);
  return { method, url, headers, body: payload?.body ?? null };
}

/** An exploded object's keys become names in the query, where they must not stand for another parameter. */
function queryOf({ parameters, baseUrl, path, app }: Endpoint, parameter: Parameter, value: unknown): string {
  const pairs = toPairs(parameter.name, value, parameter);
  const fixed = [...baseUrl.searchParams.keys(), ...new URLSearchParams(queryIn(path).fixed).keys()];
  const taken = new Set([METHOD_KEY, ...fixed, ...parameters.map(({ name }) => name)].map(asServersRead));
  const isAnother = (name: string): boolean => taken.has(name) || app.owns("query", name);
  const own = asServersRead(parameter.name);
  const [clash] = pairs.find(([name]) => asServersRead(name) !== own && isAnother(asServersRead(name))) ?? [];
  if (clash !== undefined) throw new Refusal(parameter.key, `its key ${JSON.stringify(clash)} names another parameter`);
  return joinPairs(pairs);
}

/** ASP.NET ignores case. PHP, Rails and Express take `a[]` and `[a]` for `a`, and PHP takes `a.b` for `a_b`. */
function asServersRead(name: string): string {
  return (/[^[\]\s][^[\]]*/.exec(name)?.[0] ?? "").toLowerCase().replace(/[. ]/g, "_");
}

function addHeader(headers: Headers, parameter: Parameter, value: unknown): void {
  const { key, name, place, required } = parameter;
  const isSet = place === "header" ? headers.has(name) : cookiesIn(headers).has(name);
  if (value === undefined) {
    if (required && !isSet) throw new Refusal(key, "it is required");
    return;
  }
  if (isSet) throw new Refusal(key, "the app sets it, so leave it out");
  if (place === "cookie") {
    const cookie = `${name}=${toText(name, value, { style: "form", explode: false }, encodeURIComponent)}`;
    headers.set("cookie", [headers.get("cookie"), cookie].filter(Boolean).join("; "));
    return;
  }
  const text = toText(name, value, parameter, String);
  if (/[^\t -~]/.test(text)) throw new Refusal(key, "it goes in a header, so it must be one line of ASCII");
  headers.set(name, text);
}
