// Makes a tool's input of an operation's parameters and body, and notes where in the request each key goes.

import { FOREIGN, type Json, PASS_UNDECLARED } from "../schemas/extensions.js";
import { JSON_TYPE } from "../values/read-body.js";
import { type Body, describeBody } from "./body.js";
import { objectOf, objectsOf, resolved, stringOf } from "./document.js";
import { isRead, type Listed } from "./operations.js";
import { placeholdersIn, queryIn } from "./path.js";
import { RequestSchemas } from "./schemas.js";
import { type Style, styleOf } from "./styles.js";

/** Of two parameters with one name, the one whose place comes first keeps it. */
const PLACES = ["path", "query", "header", "cookie"] as const;
export type Place = (typeof PLACES)[number];

/** Headers that route a request, frame it, or say who sends it. No argument sets one, whatever the document says. */
const RESERVED_HEADER =
  /^(?:accept(?:-encoding)?|authorization|cookie|host|connection|keep-alive|upgrade|te|trailer|expect|forwarded|content-(?:type|length)|transfer-encoding|proxy-.*|x-forwarded-.*|x-(?:http-)?method(?:-override)?|x-(?:original|rewrite)-url)$/i;

export interface Parameter extends Style {
  /** Its key in the input. */
  readonly key: string;
  readonly name: string;
  readonly place: Place;
  readonly required: boolean;
  readonly isJson: boolean;
}

export interface Input {
  readonly schema: Json;
  readonly parameters: readonly Parameter[];
  readonly body: Body | undefined;
}

export interface AppValues {
  /** Whether the app always gives this parameter, or it is a credential. The model isn't shown such a one. */
  owns(place: Place, name: string): boolean;
  /** Whether its headers are known only at each call. */
  readonly hasLateHeaders: boolean;
}

export function inputOf(document: Json, listed: Listed, app: AppValues): Input {
  const schemas = new RequestSchemas(document);
  const requestBody = resolved(document, listed.definition.requestBody);
  const isBodiless = isRead(listed.operation.method);
  if (isBodiless && requestBody.required === true) throw new Error("A GET or HEAD can't have a body.");
  const body = isBodiless ? undefined : describeBody(document, requestBody, schemas);

  const declared = parametersOf(document, listed).filter(
    ({ place, name }) => !app.owns(place, name) && !(place === "header" && RESERVED_HEADER.test(name)),
  );
  const names = new Set(declared.map(({ name }) => name));
  const properties = new Map<string, Json>();
  const required: string[] = [];
  const parameters = declared.map(({ place, name, definition }): Parameter => {
    const isTaken = (key: string): boolean => properties.has(key) || (key === "body" && body !== undefined);
    let key = name;
    while (isTaken(key) || (key !== name && names.has(key))) key = `${place}_${key}`;
    const [type, content] = Object.entries(objectOf(definition.content))[0] ?? [];
    const schema = schemas.copy(definition.schema ?? objectOf(content).schema ?? { type: "string" });
    properties.set(key, { ...schema, description: stringOf(definition.description) ?? schema.description });
    const isRequired = place === "path" || definition.required === true;
    const appMayGive = app.hasLateHeaders && (place === "header" || place === "cookie");
    if (isRequired && !appMayGive) required.push(key);
    return {
      key,
      name,
      place,
      required: isRequired,
      isJson: JSON_TYPE.test(type ?? ""),
      ...styleOf(definition, place),
    };
  });
  if (body) properties.set("body", body.schema);
  if (body && requestBody.required === true) required.push("body");

  // An undeclared key inside the body is sent, and the model is told so. One at the top has nowhere to go.
  const schema = {
    type: "object",
    properties: Object.fromEntries(properties),
    ...(required.length > 0 && { required }),
    additionalProperties: false,
    $defs: schemas.definitions(),
    [FOREIGN]: true,
    [PASS_UNDECLARED]: true,
  };
  return { schema, parameters, body: body?.body };
}

/** An operation's own parameter replaces its path's. A placeholder that neither declares is a string. */
function parametersOf(document: Json, { operation, definition, pathItem }: Listed) {
  const placeholders = placeholdersIn(operation.path);
  const query = queryIn(operation.path);
  const fixed = new URLSearchParams(query.fixed.toLowerCase());
  const implied = [
    ...placeholders.map((name) => ({ name, in: "path" })),
    ...query.names.map((name) => ({ name, in: "query", required: true })),
  ];
  const found = new Map<string, { place: Place; name: string; definition: Json }>();
  for (const given of [...implied, ...objectsOf(pathItem.parameters), ...objectsOf(definition.parameters)]) {
    const parameter = resolved(document, given);
    const [name, place] = [stringOf(parameter.name), PLACES.find((each) => each === parameter.in)];
    if (!name || !place) throw new Error("A parameter has no name, or isn't in the path, query, a header or a cookie.");
    if (place === "path" && !placeholders.includes(name)) continue;
    if (place === "query" && fixed.has(name.toLowerCase())) continue;
    found.set(`${place} ${place === "header" ? name.toLowerCase() : name}`, { place, name, definition: parameter });
  }
  return [...found.values()].sort((a, b) => PLACES.indexOf(a.place) - PLACES.indexOf(b.place));
}
