// Who is asking, and whether they may ask now. A key is read from the store once a second, not once a request.

import { Refusal } from "../http/errors.js";
import type { ApiKey, Keys } from "./keys.js";

const RECHECK_MS = 1000;
/** How long a key is still believed while the store can't say. */
const OUTAGE_MS = 60_000;
const BURST_SECONDS = 2;

interface Known {
  readonly key: ApiKey;
  /** When the store last vouched for it, and when it was last asked to. */
  verifiedAt: number;
  askedAt: number;
  /** How many requests it could make at `spentAt`. */
  allowance: number;
  spentAt: number;
}

export class Gate {
  readonly #keys: Keys;
  readonly #perSecond: number;
  readonly #burst: number;
  readonly #known = new Map<string, Known>();
  readonly #asking = new Map<string, Promise<Known | undefined>>();

  constructor(keys: Keys, requestsPerSecond: number) {
    this.#keys = keys;
    this.#perSecond = requestsPerSecond;
    this.#burst = Math.max(1, requestsPerSecond * BURST_SECONDS);
  }

  /** The key of a request, which is counted against its rate. */
  async admit(request: Request): Promise<ApiKey> {
    const known = await this.#lookUp(tokenOf(request));
    if (!known) throw unauthorized();
    if (this.#perSecond === Infinity) return known.key;
    const now = performance.now();
    known.allowance = Math.min(this.#burst, known.allowance + ((now - known.spentAt) * this.#perSecond) / 1000);
    known.spentAt = now;
    if (known.allowance < 1) {
      const wait = String(Math.ceil((1 - known.allowance) / this.#perSecond));
      const problem = `This key is over its limit of ${this.#perSecond} requests a second.`;
      throw new Refusal("rate_limited", problem, { "retry-after": wait });
    }
    known.allowance--;
    return known.key;
  }

  /** Rejects if the key of a request that was admitted is good no longer. */
  async confirm(request: Request): Promise<void> {
    if (!(await this.#lookUp(tokenOf(request)))) throw unauthorized();
  }

  /** Lets go of the keys that are out of use. */
  prune(): void {
    const now = performance.now();
    for (const [token, { askedAt }] of this.#known) if (now - askedAt > OUTAGE_MS) this.#known.delete(token);
  }

  #lookUp(token: string): Known | Promise<Known | undefined> {
    const known = this.#known.get(token);
    if (known && performance.now() - known.askedAt < RECHECK_MS) return known;
    const asking = this.#asking.get(token) ?? this.#ask(token, known).finally(() => this.#asking.delete(token));
    this.#asking.set(token, asking);
    return asking;
  }

  async #ask(token: string, earlier: Known | undefined): Promise<Known | undefined> {
    const now = performance.now();
    let key: ApiKey | undefined;
    try {
      key = await this.#keys.verify(token);
    } catch (error) {
      if (!earlier || performance.now() - earlier.verifiedAt > OUTAGE_MS) throw error;
      earlier.askedAt = performance.now();
      return earlier;
    }
    if (!key) return void this.#known.delete(token);
    const known = { allowance: this.#burst, spentAt: now, ...earlier, key, verifiedAt: now, askedAt: now };
    this.#known.set(token, known);
    return known;
  }
}

function tokenOf(request: Request): string {
  return /^bearer +(\S+)$/i.exec(request.headers.get("authorization") ?? "")?.[1] ?? "";
}

function unauthorized(): Refusal {
  const advice = "Send an API key that hasn't been revoked, as Authorization: Bearer KEY.";
  return new Refusal("unauthorized", advice, { "www-authenticate": "Bearer" });
}

/** Whether a key reaches what one of its tenant's users, or none of them, owns. */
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
