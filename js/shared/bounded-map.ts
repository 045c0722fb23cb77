/** A map that drops its oldest entry when it grows past a limit. */
export class BoundedMap<Key, Value> extends Map<Key, Value> {
  readonly #limit: number;
  readonly #onDrop: ((value: Value) => void) | undefined;

  constructor(limit: number, onDrop?: (value: Value) => void) {
    super();
    this.#limit = limit;
    this.#onDrop = onDrop;
  }

  override set(key: Key, value: Value): this {
    if (super.set(key, value).size <= this.#limit) return this;
    const [oldest, dropped] = this.entries().next().value as [Key, Value];
    this.delete(oldest);
    this.#onDrop?.(dropped);
    return this;
  }

  /** As `set`, but an entry that is already there becomes the newest. */
  touch(key: Key, value: Value): void {
    this.delete(key);
    this.set(key, value);
  }
}
