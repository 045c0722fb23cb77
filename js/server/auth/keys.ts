// API keys. The store has only their hashes.

import { randomBytes, timingSafeEqual } from "node:crypto";
import { ToolbayError } from "../../define/errors.js";
import { isObject, type Rule } from "../../define/fields.js";
import { checkOptions, PASSED_ON, type Rules } from "../../define/option-rules.js";
import { native } from "../../native/index.js";
import { type DocumentRevision, type Documents, internalsOf } from "../../runtime/internals.js";
import type { Runtime } from "../../runtime/types.js";
import { hashToken } from "../../shared/bearer.js";
import { Collection, isListOf, isText, isTextOrAbsent, type Shape, type TenantKey } from "../collection.js";
import { isName, NAME_RULE } from "../http/body.js";

export const SCOPES = ["call", "approve", "users"] as const;

/** `call` makes calls and runs, `approve` decides them, and `users` may say which user a call or a run is for. */
export type Scope = (typeof SCOPES)[number];

/** All that is known of a key, but for its secret. */
export interface ApiKey {
  readonly id: string;
  readonly name: string;
  readonly tenantId: string;
  /** The only user whose calls, runs and artifacts it reaches. */
  readonly userId?: string | undefined;
  readonly scopes: readonly Scope[];
  /** In Unix milliseconds. */
  readonly createdAt: number;
  readonly revokedAt?: number | undefined;
}

export interface ApiKeyOptions {
  /** `"default"` by default. */
  readonly tenantId?: string | undefined;
  readonly userId?: string | undefined;
  /** Its id by default. It is recorded as `by` in its decisions, unless the key has a user. */
  readonly name?: string | undefined;
  /** `["call"]` by default. */
  readonly scopes?: readonly Scope[] | undefined;
}

export interface NewApiKey extends ApiKey {
  /** The bearer token. It can't be had again. */
  readonly key: string;
}

/** Narrows a method to the keys of a tenant or a user. */
export interface KeyFilter {
  readonly tenantId?: string;
  readonly userId?: string;
}

export interface ApiKeys {
  create(options?: ApiKeyOptions): Promise<NewApiKey>;
  /** Oldest first, revoked ones too. */
  list(options?: KeyFilter): Promise<ApiKey[]>;
  revoke(id: string, options?: KeyFilter): Promise<ApiKey>;
}

const TOKEN = /^tb_([0-9a-f]{16})_[0-9a-f]{64}$/;
const NAME: Rule = [isName, NAME_RULE];
const OPTIONS: Rules = { tenantId: NAME, userId: NAME, name: NAME, scopes: PASSED_ON };

/** A token is looked up before its tenant is known, so all keys are stored under one placeholder tenant. */
const documentKeyOf = (id: string): TenantKey => ({ tenantId: "-", id });

interface StoredKey {
  readonly key: ApiKey;
  readonly sha256: string;
}

export const isToken = (text: string): boolean => TOKEN.test(text);

function keyIfValid(token: string, stored: StoredKey | undefined): ApiKey | undefined {
  const matches = stored && timingSafeEqual(Buffer.from(stored.sha256, "hex"), hashToken(token));
  return matches && stored.key.revokedAt === undefined ? stored.key : undefined;
}

const isStoredKey: Shape = ({ key, sha256 }) =>
  isText(sha256) &&
  /^[0-9a-f]{64}$/.test(sha256) &&
  isObject(key) &&
  [key.id, key.name, key.tenantId].every(isName) &&
  isTextOrAbsent(key.userId) &&
  isListOf(key.scopes, isText) &&
  typeof key.createdAt === "number" &&
  (key.revokedAt === undefined || typeof key.revokedAt === "number");

export class Keys implements ApiKeys {
  readonly #documents: Documents;
  readonly #keys: Collection<StoredKey>;
  /** Has a document once the store has had a key. */
  readonly #issued: Collection<object>;

  constructor(documents: Documents) {
    this.#documents = documents;
    this.#keys = new Collection(documents, "api-keys", isStoredKey);
    this.#issued = new Collection(documents, "api-keys-issued");
  }

  async create(options: ApiKeyOptions = {}): Promise<NewApiKey> {
    check(options);
    const made = generate(options);
    if (!(await this.#save([made], undefined)))
      throw new ToolbayError("conflict", "The new key's id is taken. Try again.");
    return made;
  }

  /** A key that calls and a key that approves, if the store has never had one. Of processes that ask together, one gets them. */
  async createFirst(): Promise<{ caller: NewApiKey; approver: NewApiKey } | undefined> {
    const [caller, approver] = [generate({ name: "agent" }), generate({ name: "operator", scopes: ["approve"] })];
    return (await this.#save([caller, approver], null)) ? { caller, approver } : undefined;
  }

  async list(options: KeyFilter = {}): Promise<ApiKey[]> {
    const fits = readFilter("keys.list", options);
    const keys = (await this.#keys.select()).map(({ value }) => value.key);
    return keys.filter(fits).sort((a, b) => a.createdAt - b.createdAt);
  }

  async revoke(id: string, options: KeyFilter = {}): Promise<ApiKey> {
    const fits = readFilter("keys.revoke", options);
    const documentKey = documentKeyOf(TOKEN.exec(id)?.[1] ?? id);
    const found = await this.#keys.load(documentKey);
    if (!found || !fits(found.value.key))
      throw new ToolbayError("not_found", "No key has that id. See: toolbay keys list");
    const key = { revokedAt: Date.now(), ...found.value.key };
    await this.#documents.save([this.#keys.put(documentKey, { ...found.value, key })]);
    return key;
  }

  /** The key that a token belongs to, unless it has been revoked. */
  async verify(token: string): Promise<ApiKey | undefined> {
    const id = TOKEN.exec(token)?.[1];
    return id === undefined ? undefined : keyIfValid(token, (await this.#keys.load(documentKeyOf(id)))?.value);
  }

  /** As `verify`, for any number of tokens, from one read of every key. */
  async loadVerifier(): Promise<(token: string) => ApiKey | undefined> {
    const byId = new Map((await this.#keys.select()).map(({ id, value }) => [id, value]));
    return (token) => keyIfValid(token, byId.get(TOKEN.exec(token)?.[1] ?? ""));
  }

  /** With `issued: null`, it saves only if the store has never had a key. */
  async #save(keys: readonly NewApiKey[], issued: DocumentRevision["expect"]): Promise<boolean> {
    const saved = await this.#documents.save([
      ...keys.map(({ key: token, ...key }) =>
        this.#keys.put(documentKeyOf(key.id), { key, sha256: hashToken(token).toString("hex") }, { expect: null }),
      ),
      this.#issued.put(documentKeyOf("first"), {}, { expect: issued }),
    ]);
    return saved !== undefined;
  }
}

function generate(options: ApiKeyOptions): NewApiKey {
  const id = randomBytes(8).toString("hex");
  const { tenantId = native().DEFAULT_TENANT, userId, name = id, scopes = ["call"] } = options;
  const key = `tb_${id}_${randomBytes(32).toString("hex")}`;
  return { id, name, tenantId, userId, scopes: [...new Set(scopes)], createdAt: Date.now(), key };
}

export function keysOf(runtime: Runtime): Keys {
  return new Keys(internalsOf(runtime).documents);
}

function readFilter(method: string, filter: KeyFilter): (key: ApiKey) => boolean {
  checkOptions(method, filter, { tenantId: NAME, userId: NAME });
  const given = Object.entries(filter) as [keyof KeyFilter, string | undefined][];
  const [unset] = given.find(([, value]) => value === undefined) ?? [];
  if (unset) throw new ToolbayError("invalid_argument", `${method}: ${unset} is undefined. Pass it, or leave it out.`);
  return (key) => given.every(([field, value]) => key[field] === value);
}

function check(options: ApiKeyOptions): void {
  const refuse = (problem: string): ToolbayError => new ToolbayError("invalid_argument", problem);
  checkOptions("keys.create", options, OPTIONS);
  const { scopes = ["call"], userId } = options;
  if (!Array.isArray(scopes) || scopes.length === 0 || !scopes.every((scope) => SCOPES.includes(scope))) {
    throw refuse(`A key's scopes are one or more of ${SCOPES.join(", ")}.`);
  }
  if (userId !== undefined && scopes.includes("users")) {
    throw refuse("A key that is bound to a user can't act for others. Leave out the user, or the scope users.");
  }
}
