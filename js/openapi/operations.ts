// Lists a document's operations, and gives each a name that Toolbay allows.

import { isObject } from "../define/fields.js";
import { MAX_NAME_CHARS, withHash } from "../environments/imported-tools.js";
import { BUILT_IN_NAMES } from "../runtime/built-in-names.js";
import type { Json } from "../schemas/extensions.js";
import { objectOf, resolved, stringOf } from "./document.js";
import type { Route } from "./path.js";

const METHODS = ["get", "head", "post", "put", "patch", "delete", "options", "trace"];

/** An operation, as its document describes it. */
export interface OpenApiOperation {
  /** Its tool's name, with the prefix. */
  readonly name: string;
  readonly operationId: string | undefined;
  /** In capitals. */
  readonly method: string;
  /** As in `/orders/{id}`. */
  readonly path: string;
  readonly tags: readonly string[];
  readonly deprecated: boolean;
}

export interface Listed {
  readonly operation: OpenApiOperation;
  readonly definition: Json;
  readonly pathItem: Json;
}

export const isRead = (method: string): boolean => method === "GET" || method === "HEAD";

export function listOperations(document: Json, prefix: string, leaveOut: (what: string, why: unknown) => void) {
  const listed: Listed[] = [];
  for (const [path, item] of Object.entries(objectOf(document.paths))) {
    if (path.startsWith("x-")) continue;
    try {
      const pathItem = resolved(document, item);
      for (const [key, definition] of Object.entries(pathItem)) {
        if (!METHODS.includes(key.toLowerCase()) || !isObject(definition)) continue;
        listed.push({ operation: describe(key.toUpperCase(), path, definition, prefix), definition, pathItem });
      }
    } catch (error) {
      leaveOut(`path ${path}`, error);
    }
  }
  return withDistinctNames(listed, prefix);
}

/** Every operation's path, filtered or not, as a request of each method meets it. Servers answer a HEAD with their GET. */
export function routesByMethod(listed: readonly Listed[]): Map<string, Route[]> {
  const routesFor = (sent: string): Route[] =>
    listed.map(({ operation: { path, method } }) => ({
      path,
      hasMethod: method === sent || (sent === "HEAD" && method === "GET"),
    }));
  const methods = new Set(listed.map(({ operation }) => operation.method));
  return new Map(Array.from(methods, (method) => [method, routesFor(method)]));
}

function describe(method: string, path: string, definition: Json, prefix: string): OpenApiOperation {
  const operationId = stringOf(definition.operationId);
  const own = /[a-z\d]/i.test(operationId ?? "") ? operationId?.replace(/[^\w.:-]+/g, "_") : undefined;
  const name = prefix + (own ?? [method.toLowerCase(), ...(path.match(/[\w-]+/g) ?? [])].join("_"));
  const tags = Array.isArray(definition.tags) ? definition.tags.filter((tag) => typeof tag === "string") : [];
  return { name, operationId, method, path, tags, deprecated: definition.deprecated === true };
}

/** No name depends on the document's order, so a policy that names a tool can't come to mean another. */
function withDistinctNames(listed: readonly Listed[], prefix: string): Listed[] {
  const isExact = ({ name, operationId }: OpenApiOperation): boolean => name === prefix + operationId;
  const [claims, exactClaims] = [new Map<string, number>(), new Map<string, number>()];
  for (const { operation } of listed) {
    for (const counts of isExact(operation) ? [claims, exactClaims] : [claims]) {
      counts.set(operation.name, (counts.get(operation.name) ?? 0) + 1);
    }
  }
  return listed.map((each) => {
    const { name, method, path } = each.operation;
    const isOnly = (isExact(each.operation) ? exactClaims : claims).get(name) === 1;
    if (isOnly && name.length <= MAX_NAME_CHARS && !BUILT_IN_NAMES.includes(name)) return each;
    return { ...each, operation: { ...each.operation, name: withHash(name, `${method} ${path}`) } };
  });
}
