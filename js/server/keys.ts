// API keys. The store has only their hashes.

import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { native } from "../bridge/native.js";
import { ToolbayError } from "../define/errors.js";
import type { Rule } from "../define/fields.js";
import { checkOptions, PASSED_ON, type Rules } from "../define/option-rules.js";
import { type DocumentRevision, type Documents, internalsOf, type RuntimeInternals } from "../internals.js";
import { Collection, type Place } from "../runs/stored.js";
import type { Runtime } from "../runtime-types.js";
import { isName, NAME_RULE } from "./body.js";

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

export interface ApiKeys {
  create(options?: ApiKeyOptions): Promise<NewApiKey>;
  /** Oldest first, revoked ones too. */
  list(): Promise<ApiKey[]>;
  revoke(id: string): Promise<ApiKey>;
}

const TOKEN = /^tb_([0-9a-f]{16})_[0-9a-f]{64}$/;
const NAME: Rule = [isName, NAME_RULE];
const OPTIONS: Rules = { tenantId: NAME, userId: NAME, name: NAME, scopes: PASSED_ON };

/** A token is looked up before its tenant is known, so all keys are in one place. */
const placeOf = (id: string): Place => ({ tenantId: "-", id });
const hashOf = (token: string): Buffer => createHash("sha256").update(token).digest();

export class Keys implements ApiKeys {
  readonly #documents: Documents;
  readonly #keys: Collection<{ key: ApiKey; sha256: string }>;
  /** Has a document once the store has had a key. */
  readonly #issued: Collection<object>;

  constructor(documents: Documents) {
    this.#documents = documents;
    this.#keys = new Collection(documents, "api-keys");
    this.#issued = new Collection(documents, "api-keys-issued");
  }

  async create(options: ApiKeyOptions = {}): Promise<NewApiKey> {
    const made = await this.#issue(options, undefined);
    if (!made) throw new ToolbayError("conflict", "The new key's id is taken. Try again.");
    return made;
  }

  /** A key with every scope, if the store has never had one. Of processes that ask together, one gets it. */
  createFirst(): Promise<NewApiKey | undefined> {
    return this.#issue({ name: "operator", scopes: SCOPES }, null);
  }

  async list(): Promise<ApiKey[]> {
    return (await this.#keys.select()).map(({ value }) => value.key).sort((a, b) => a.createdAt - b.createdAt);
  }

  async revoke(id: string): Promise<ApiKey> {
    const place = placeOf(TOKEN.exec(id)?.[1] ?? id);
    const found = await this.#keys.load(place);
    if (!found) throw new ToolbayError("not_found", "No key has that id. See: toolbay keys list");
    const key = { revokedAt: Date.now(), ...found.value.key };
    await this.#documents.save([this.#keys.put(place, { ...found.value, key })]);
    return key;
  }

  /** The key that a token is, unless it has been revoked. */
  async verify(token: string): Promise<ApiKey | undefined> {
    const id = TOKEN.exec(token)?.[1];
    const found = id === undefined ? undefined : (await this.#keys.load(placeOf(id)))?.value;
    const matches = found && timingSafeEqual(Buffer.from(found.sha256, "hex"), hashOf(token));
    return matches && found.key.revokedAt === undefined ? found.key : undefined;
  }

  async #issue(options: ApiKeyOptions, expect: DocumentRevision["expect"]): Promise<NewApiKey | undefined> {
    check(options);
    const id = randomBytes(8).toString("hex");
    const token = `tb_${id}_${randomBytes(32).toString("hex")}`;
    const { tenantId = native().DEFAULT_TENANT, userId, name = id, scopes = ["call"] } = options;
    const key = { id, name, tenantId, userId, scopes: [...new Set(scopes)], createdAt: Date.now() };
    const saved = await this.#documents.save([
      this.#keys.put(placeOf(id), { key, sha256: hashOf(token).toString("hex") }, { expect: null }),
      this.#issued.put(placeOf("first"), {}, { expect }),
    ]);
    return saved === undefined ? undefined : { ...key, key: token };
  }
}

export function keysOf(runtime: Runtime): Keys {
  return new Keys((internalsOf(runtime) as RuntimeInternals).documents);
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
