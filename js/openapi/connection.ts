// What the app decides of every request: where it goes, and its credentials.

import type { CallerContext } from "../define/context.js";
import { misuse } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import { maskCredentials, namesSecret } from "../environments/remote/http-credentials.js";
import type { Json } from "../schemas/extensions.js";
import { hasLogin, parseHttpUrl } from "../shared/url.js";
import { objectOf, objectsOf, stringOf } from "./document.js";
import type { AppValues, Place } from "./input.js";
import type { Listed } from "./operations.js";

type HeaderValues = Readonly<Record<string, string>> | Headers;
export type HeaderSource = HeaderValues | ((caller: CallerContext<object>) => HeaderValues | PromiseLike<HeaderValues>);

export class Connection implements AppValues {
  readonly #document: Json;
  readonly #baseUrl: URL | undefined;
  readonly #headers: Headers | Extract<HeaderSource, (caller: never) => unknown>;
  /** The document's API keys, each as its place and its name in lower case. */
  readonly #apiKeys: ReadonlySet<string>;

  constructor(document: Json, baseUrl: string | URL | undefined, headers: HeaderSource | undefined) {
    this.#document = document;
    this.#baseUrl = baseUrl === undefined ? undefined : httpUrl(String(baseUrl));
    if (baseUrl !== undefined && !this.#baseUrl) {
      throw misuse("openApiTools: baseUrl must be an http or https URL, with no user name or password.");
    }
    if (baseUrl === undefined && headers !== undefined) {
      const named = serverIn(document);
      const advice = named ? ` The document names ${named.href}.` : "";
      throw misuse(`openApiTools: pass baseUrl with headers, so that you choose where they are sent.${advice}`);
    }
    this.#headers = typeof headers === "function" ? headers : checkedHeaders(headers ?? {});
    const schemes = Object.values(objectOf(objectOf(document.components).securitySchemes));
    const apiKeys = schemes.map(objectOf).filter(({ type }) => type === "apiKey");
    this.#apiKeys = new Set(apiKeys.map((scheme) => `${scheme.in} ${scheme.name}`.toLowerCase()));
  }

  get hasLateHeaders(): boolean {
    return typeof this.#headers === "function";
  }

  owns(place: Place, name: string): boolean {
    if (this.#isApiKey(place, name)) return true;
    if (place === "query") return this.#baseUrl?.searchParams.has(name) ?? false;
    if (place === "path" || typeof this.#headers === "function") return false;
    return place === "header" ? this.#headers.has(name) : cookiesIn(this.#headers).has(name);
  }

  /** The app's `baseUrl` wins over all of the document's `servers`. */
  baseUrlOf({ definition, pathItem }: Listed): URL {
    const holder = [definition, pathItem].find(({ servers }) => objectsOf(servers).length > 0) ?? this.#document;
    const url = this.#baseUrl ?? serverIn(holder);
    if (!url) throw misuse("openApiTools: the document names no server with a whole http or https URL. Pass baseUrl.");
    return url;
  }

  /** One call's headers. Its credentials are masked from here on. */
  async headersFor(context: CallerContext<object>): Promise<Headers> {
    const headers = checkedHeaders(typeof this.#headers === "function" ? await this.#headers(context) : this.#headers);
    const secretsOf = (place: Place, pairs: Iterable<[string, string]>): string[] =>
      [...pairs].filter(([name]) => this.#isApiKey(place, name) || namesSecret(name)).map(([, value]) => value);
    const query = secretsOf("query", this.#baseUrl?.searchParams ?? []);
    const secrets = [...secretsOf("header", headers), ...query, ...cookiesIn(headers).values()];
    if (secrets.length > 0) maskCredentials(context, secrets);
    return headers;
  }

  #isApiKey(place: Place, name: string): boolean {
    return this.#apiKeys.has(`${place} ${name}`.toLowerCase());
  }
}

export function cookiesIn(headers: Headers): Map<string, string> {
  const cookies = (headers.get("cookie") ?? "").matchAll(/([^\s;=]+)=([^;]*)/g);
  return new Map(Array.from(cookies, ([, name, value]) => [name as string, value as string]));
}

/** The error of `Headers` would quote a value, and it would send an unset variable as "undefined". */
function checkedHeaders(given: unknown): Headers {
  if (!isObject(given)) throw misuse("openApiTools: headers must be an object, or a function that gives one.");
  const headers = new Headers();
  for (const [name, value] of given instanceof Headers ? given : Object.entries(given)) {
    try {
      if (typeof value !== "string") throw new TypeError();
      headers.set(name, value);
    } catch {
      throw misuse(`openApiTools: the header ${JSON.stringify(name)} must have a valid name, and one line of text.`);
    }
  }
  return headers;
}

function serverIn({ servers }: Json): URL | undefined {
  const [{ url, variables } = {}] = objectsOf(servers);
  const defaultOf = (whole: string, name: string): string =>
    String(objectOf(objectOf(variables)[name]).default ?? whole);
  const text = stringOf(url)?.replace(/\{([^{}]*)\}/g, defaultOf);
  return text === undefined || text.includes("{") ? undefined : httpUrl(text);
}

function httpUrl(text: string): URL | undefined {
  const url = parseHttpUrl(text);
  return url && !hasLogin(url) ? url : undefined;
}
