// The OpenAPI document, written from the routes themselves.

import { type Fields, KINDS } from "./body.js";
import { ref, SCHEMAS, type SchemaName } from "./openapi-schemas.js";
import { filtersOf } from "./query.js";
import { ROUTES } from "./routes/index.js";
import type { Route } from "./routes/route.js";

const content = (schema: object): object => ({ "application/json": { schema } });
const answer = (description: string, name: SchemaName): object => ({ description, content: content(ref(name)) });
const FAILURE = answer("A failure, with a code.", "Error");

export function openApi(): object {
  const paths: Record<string, Record<string, object>> = {
    "/health": {
      get: {
        operationId: "getHealth",
        summary: "Whether the server can serve",
        security: [],
        responses: { 200: answer("It can.", "Health"), default: FAILURE },
      },
    },
  };
  for (const route of ROUTES) {
    const path = route.path.replace(":id", "{id}");
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operationOf(route) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Toolbay", version: "1", description: "Tool calls, approvals and queued runs." },
    security: [{ apiKey: [] }],
    paths,
    components: { schemas: SCHEMAS, securitySchemes: { apiKey: { type: "http", scheme: "bearer" } } },
  };
}

function operationOf(route: Route): object {
  const { operationId, summary, scopes, path } = route;
  const parameters: object[] = [];
  const described = { operationId, summary, parameters, security: scopes?.map((scope) => ({ apiKey: [scope] })) };
  if (path.includes(":id")) parameters.push({ name: "id", in: "path", required: true, schema: { type: "string" } });
  if (route.method === "POST") {
    parameters.push({ name: "Idempotency-Key", in: "header", schema: KINDS.name.schema });
    const responses = { [route.status ?? 200]: answer(summary, route.answer), default: FAILURE };
    return { ...described, requestBody: bodyOf(route.fields), responses };
  }
  if (route.limit) {
    const [usual, maximum] = route.limit;
    parameters.push({ name: "limit", in: "query", schema: { type: "integer", minimum: 1, maximum, default: usual } });
  }
  for (const [name, { description, schema }] of Object.entries(filtersOf(route))) {
    parameters.push({ name, in: "query", description, schema });
  }
  if (route.stream === "resumable")
    parameters.push({ name: "Last-Event-ID", in: "header", schema: { type: "string" } });
  const events = {
    description: `Server-sent events. The data of each is a ${route.answer}.`,
    content: { "text/event-stream": { schema: { type: "string" } } },
  };
  const ended = route.answer === "RunEvent" && { 204: { description: "The run has ended, with no later event." } };
  const responses = { 200: route.stream ? events : answer(summary, route.answer), ...ended, default: FAILURE };
  return { ...described, responses };
}

function bodyOf(fields: Fields): object {
  const entries = Object.entries(fields);
  const required = entries.filter(([, field]) => field.required).map(([name]) => name);
  const properties = Object.fromEntries(
    entries.map(([name, { kind, description }]) => [name, { ...KINDS[kind].schema, description }]),
  );
  const schema = { type: "object", properties, required, additionalProperties: false };
  return { required: required.length > 0, content: content(schema) };
}
