// Authenticates requests, and limits each key's rate. A key is read from the store at most once a second.

import { bearerToken } from "../../shared/bearer.js";
import { Refusal } from "../http/errors.js";
import { FirstLookups } from "./first-lookups.js";
import type { ApiKey, Keys } from "./keys.js";

const RECHECK_MS = 1000;
/** How long a cached key stays valid while the store is unavailable. */
const OUTAGE_MS = 60_000;
const BURST_SECONDS = 2;

interface CachedKey {
  readonly key: ApiKey;
  /** When the store last confirmed it, and when it was last asked to. */
  verifiedAt: number;
  askedAt: number;
  /** How many requests it could make at `spentAt`. */
  allowance: number;
  spentAt: number;
}

export class Authenticator {
  readonly #keys: Keys;
  readonly #firstLookups: FirstLookups;
  readonly #perSecond: number;
  readonly #burst: number;
  readonly #cache = new Map<string, CachedKey>();
  readonly #verifying = new Map<string, Promise<CachedKey | undefined>>();

  constructor(keys: Keys, requestsPerSecond: number) {
    this.#keys = keys;
    this.#firstLookups = new FirstLookups(keys);
    this.#perSecond = requestsPerSecond;
    this.#burst = Math.max(1, requestsPerSecond * BURST_SECONDS);
  }

  /** The key of a request, which is counted against its rate. */
  async authenticate(request: Request): Promise<ApiKey> {
    const cached = await this.#lookUp(bearerToken(request));
    if (!cached) throw unauthorized();
    if (this.#perSecond === Infinity) return cached.key;
    const now = performance.now();
    cached.allowance = Math.min(this.#burst, cached.allowance + ((now - cached.spentAt) * this.#perSecond) / 1000);
    cached.spentAt = now;
    if (cached.allowance < 1) {
      const wait = String(Math.ceil((1 - cached.allowance) / this.#perSecond));
      const problem = `This key is over its limit of ${this.#perSecond} requests a second.`;
      throw new Refusal("rate_limited", problem, { "retry-after": wait });
    }
    cached.allowance--;
    return cached.key;
  }

  /** Rejects if a request's key has been revoked since it was authenticated. */
  async confirm(request: Request): Promise<void> {
    if (!(await this.#lookUp(bearerToken(request)))) throw unauthorized();
  }

  /** Drops unused keys from the cache. */
  prune(): void {
    const now = performance.now();
    for (const [token, { askedAt }] of this.#cache) if (now - askedAt > OUTAGE_MS) this.#cache.delete(token);
  }

  #lookUp(token: string): CachedKey | Promise<CachedKey | undefined> {
    const cached = this.#cache.get(token);
    if (cached && performance.now() - cached.askedAt < RECHECK_MS) return cached;
    const verifying =
      this.#verifying.get(token) ?? this.#verify(token, cached).finally(() => this.#verifying.delete(token));
    this.#verifying.set(token, verifying);
    return verifying;
  }

  async #verify(token: string, earlier: CachedKey | undefined): Promise<CachedKey | undefined> {
    const now = performance.now();
    let key: ApiKey | undefined;
    try {
      key = await (earlier ? this.#keys : this.#firstLookups).verify(token);
    } catch (error) {
      if (!earlier || performance.now() - earlier.verifiedAt > OUTAGE_MS) throw error;
      earlier.askedAt = performance.now();
      return earlier;
    }
    if (!key) return void this.#cache.delete(token);
    const cached = { allowance: this.#burst, spentAt: now, ...earlier, key, verifiedAt: now, askedAt: now };
    this.#cache.set(token, cached);
    return cached;
  }
}

function unauthorized(): Refusal {
  const advice = "Send an API key that hasn't been revoked, as Authorization: Bearer KEY.";
  return new Refusal("unauthorized", advice, { "www-authenticate": "Bearer" });
}

/** Whether a key may access something of its tenant. A key that is bound to a user may access only that user's. */
export function reaches(key: ApiKey, owner: { readonly userId?: string | undefined }): boolean {
  return key.userId === undefined || key.userId === owner.userId;
}

/** Whether a key's lists hold only the calls that it made: it can't approve, and has no user to go by. */
export function listsOwnOnly({ userId, scopes }: ApiKey): boolean {
  return userId === undefined && !scopes.includes("approve");
}

/** The user that a call or a run is for. */
export function userOf(key: ApiKey, sent: string | undefined): string | undefined {
  if (sent === undefined || sent === key.userId) return key.userId;
  if (key.scopes.includes("users")) return sent;
  throw new Refusal(
    "forbidden",
    "This key can't act for that user. Leave userId out, or use a key with the scope users.",
  );
}
