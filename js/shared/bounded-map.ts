/** A map that drops its oldest entry when it grows past a limit. */
export class BoundedMap<Key, Value> extends Map<Key, Value> {
  readonly #limit: number;
  readonly #onDrop: ((value: Value) => void) | undefined;
  /** Is kept between drops, as a new one would step over all that has been dropped. */
  #oldest: Iterator<[Key, Value]> | undefined;

  constructor(limit: number, onDrop?: (value: Value) => void) {
    super();
    this.#limit = limit;
    this.#onDrop = onDrop;
  }

  override set(key: Key, value: Value): this {
    if (super.set(key, value).size <= this.#limit) return this;
    this.#oldest ??= this.entries();
    const [oldest, dropped] = this.#oldest.next().value as [Key, Value];
    super.delete(oldest);
    this.#onDrop?.(dropped);
    return this;
  }

  /** An iterator that stands still would keep each table that the map has since replaced. */
  override delete(key: Key): boolean {
    this.#oldest = undefined;
    return super.delete(key);
  }

  /** As `set`, but an entry that is already there becomes the newest. */
  touch(key: Key, value: Value): void {
    this.delete(key);
    this.set(key, value);
  }
}
