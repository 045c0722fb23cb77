// Seeded changes to lines of JSON. Most keep them JSON, so that they get past the parser to the checks behind it.

const KEYS = ["__proto__", "constructor", "prototype", "length", "toJSON", "toString", "then", "cause", "bytes", "0"];
const ODD = [null, true, false, 0, 1, -1, 0.5, 2 ** 31, 2 ** 53, 1e308, "", "\ud83c", "\0\n", "é".repeat(200), [], {}];
const STATUSES = ["ok", "error", "timeout", "cancelled", "unknown", "pending", "running", "denied"];

const isContainer = (value) => typeof value === "object" && value !== null;

/** Every place in a value, as its holder and its key. */
const placesIn = (holder) =>
  Object.keys(holder).flatMap((key) => [[holder, key], ...(isContainer(holder[key]) ? placesIn(holder[key]) : [])]);

export class Mutator {
  #state;
  #seeds;
  #keys;
  #values;

  /** `seeds` are texts whose every line is JSON. */
  constructor(seed, seeds) {
    this.#state = seed >>> 0;
    this.#seeds = seeds.map((text) =>
      text
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line)),
    );
    const places = placesIn(this.#seeds.flat());
    this.#keys = [...KEYS, ...places.map(([, key]) => key)];
    this.#values = places.map(([holder, key]) => holder[key]);
  }

  next() {
    const lines = structuredClone(this.#pick(this.#seeds));
    for (let count = 1 + this.#below(this.#pick([2, 4, 16])); count > 0 && lines.length > 0; count--) this.#edit(lines);
    const text = lines.map((line) => `${JSON.stringify(line)}\n`).join("");
    return this.#below(8) === 0 ? this.#damage(Buffer.from(text)) : Buffer.from(text);
  }

  #edit(lines) {
    const [holder, key] = this.#pick(placesIn(lines));
    const value = structuredClone(this.#pick(this.#pick([ODD, ODD, KEYS, STATUSES, this.#values, this.#values])));
    // Assigning to `__proto__` would make no key.
    const put = (key, value) =>
      Object.defineProperty(holder, key, { value, enumerable: true, writable: true, configurable: true });
    const isList = Array.isArray(holder);
    this.#pick([
      () => put(key, value),
      () => put(key, value),
      () => put(key, this.#pick([[holder[key]], { [this.#pick(this.#keys)]: holder[key] }])),
      () => (isList ? holder.splice(Number(key) + this.#below(2), 0, value) : put(this.#pick(this.#keys), value)),
      () => (isList ? holder.splice(key, 1) : delete holder[key]),
    ])();
  }

  #damage(bytes) {
    const at = this.#below(bytes.length + 1);
    const depth = this.#pick([100, 1000, 20_000]);
    const nested = `"${this.#pick(this.#keys)}":${'{"cause":'.repeat(depth)}0${"}".repeat(depth)}`;
    const close = bytes.indexOf("}", at);
    return this.#pick([
      () => bytes.subarray(0, at),
      () => Buffer.concat([bytes.subarray(0, at), Buffer.of(this.#below(256)), bytes.subarray(at + this.#below(3))]),
      () => Buffer.concat([bytes.subarray(0, close), Buffer.from(`,${nested}`), bytes.subarray(close)]),
    ])();
  }

  #pick(choices) {
    return choices[this.#below(choices.length)];
  }

  #below(limit) {
    this.#state = (Math.imul(this.#state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((this.#state / 2 ** 32) * limit);
  }
}
