// The steps of every request, in order: key, rate, scope, query, body, idempotency, route.

import { type Context, Hono } from "hono";
import { stringifyExactly } from "../../shared/exact-json.js";
import type { Authenticator } from "../auth/authenticate.js";
import { parseBody, readText } from "./body.js";
import { failure, json, Refusal } from "./errors.js";
import type { Idempotency, Reply } from "./idempotency.js";
import { openApi } from "./openapi.js";
import { pageRoutes } from "./page.js";
import { readQuery } from "./query.js";
import { ROUTES } from "./routes/index.js";
import type { Route, Services } from "./routes/route.js";

const ID = /^[\w-]{1,128}$/;
const OPEN_ROUTES = ["/health", "/openapi.json"].map((path) => ({ method: "GET", path }));

export interface RouterOptions {
  readonly services: Services;
  readonly authenticator: Authenticator;
  readonly idempotency: Idempotency;
  readonly bodyBytes: number;
  /** Rejects if the server can't serve. */
  checkHealth(): Promise<unknown>;
}

export function createRouter({ services, authenticator, idempotency, bodyBytes, checkHealth }: RouterOptions): Hono {
  async function serve(route: Route, context: Context): Promise<Response> {
    const request = context.req.raw;
    const key = await authenticator.authenticate(request);
    // Hono hands HEAD to the GET route, whose stream nobody would read.
    if (request.method !== route.method) throw unrouted(context.req.path);
    if (route.scopes && !route.scopes.some((scope) => key.scopes.includes(scope))) {
      throw new Refusal("forbidden", `This needs a key with the scope ${route.scopes.join(" or ")}.`);
    }
    const id = context.req.param("id") ?? "";
    if (id !== "" && !ID.test(id)) throw new Refusal("not_found", "That is not an id.");
    const query = readQuery(route, request, key);
    if (route.method === "GET") return respond(await route.handle({ request, key, id, ...query }, services));
    const text = await readText(request, bodyBytes);
    const incoming = { request, key, id, body: parseBody(text, route.fields) };
    if (!request.headers.has("idempotency-key")) return respond(await route.handle(incoming, services));
    const sent = [route.path, id, text];
    return idempotency.once(request, key, sent, {
      serve: (attempt) => route.handle({ ...incoming, attempt }, services),
      update: async (answer) => route.update?.({ ...incoming, answer }, services),
    });
  }

  const fail = (error: unknown): Response => failure(error, services.report);
  const app = new Hono();
  for (const route of ROUTES) app.on(route.method, route.path, (context) => serve(route, context).catch(fail));
  app.get("/health", () => checkHealth().then(() => json('{"status":"ok"}'), fail));
  app.get("/openapi.json", () => json(JSON.stringify(openApi())));
  app.route("/", pageRoutes);
  app.notFound(({ req: { path, raw } }) => {
    const authenticated = /^\/v1(\/|$)/.test(path) ? authenticator.authenticate(raw) : Promise.resolve();
    return authenticated.then(() => fail(unrouted(path)), fail);
  });
  return app.onError(fail);
}

function respond(reply: Reply | Response): Response {
  return reply instanceof Response ? reply : json(stringifyExactly(reply.body), reply.status);
}

function unrouted(path: string): Refusal {
  const pattern = path.replace(/^(\/v1\/[^/]+)\/[^/]+/, "$1/:id");
  const routes = [...ROUTES, ...OPEN_ROUTES].filter((route) => route.path === pattern);
  const allow = routes.map(({ method }) => method).join(", ");
  return allow
    ? new Refusal("method_not_allowed", `This path takes ${allow}.`, { allow })
    : new Refusal("not_found", "There is no such route. /openapi.json lists them.");
}
