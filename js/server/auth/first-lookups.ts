// Looks up the tokens that a server hasn't seen, which anyone can send, at a bounded cost to the store.

import { sleep } from "../../shared/timers.js";
import { type ApiKey, isToken, type Keys } from "./keys.js";

const READS_PER_SECOND = 100;
const SECOND_MS = 1000;

/** Past their shared rate, tokens wait for one read of every key. So a flood delays a good key, and never refuses it. */
export class FirstLookups {
  readonly #keys: Keys;
  #reads = 0;
  #countedSince = 0;
  /** A read that has yet to begin, and so has every key that was made before now. */
  #nextRead: ReturnType<Keys["loadVerifier"]> | undefined;
  #lastRead: Promise<unknown> | undefined;

  constructor(keys: Keys) {
    this.#keys = keys;
  }

  async verify(token: string): Promise<ApiKey | undefined> {
    if (!isToken(token)) return undefined;
    const now = performance.now();
    if (now - this.#countedSince >= SECOND_MS) [this.#reads, this.#countedSince] = [0, now];
    if (++this.#reads <= READS_PER_SECOND) return this.#keys.verify(token);
    this.#nextRead ??= this.#readAll();
    return (await this.#nextRead)(token);
  }

  async #readAll(): ReturnType<Keys["loadVerifier"]> {
    await this.#lastRead;
    await sleep(SECOND_MS);
    this.#nextRead = undefined;
    const reading = this.#keys.loadVerifier();
    this.#lastRead = reading.catch(() => {}).then(() => undefined);
    return reading;
  }
}
