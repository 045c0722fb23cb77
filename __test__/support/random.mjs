/** Random choices that a seed repeats. */
export class Random {
  #state;

  /** @param {number} seed */
  constructor(seed) {
    this.#state = Math.imul(seed + 1, 0x9e3779b1) || 1;
  }

  /** From 0 up to, but not including, 1. */
  fraction() {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return (this.#state >>> 0) / 2 ** 32;
  }

  /** Both ends are included. @type {(least: number, most: number) => number} */
  between = (least, most) => least + Math.floor(this.fraction() * (most - least + 1));

  /** @type {(probability: number) => boolean} */
  chance = (probability) => this.fraction() < probability;

  /** @type {<const Item>(items: readonly Item[]) => Item} */
  pick = (items) => /** @type {never} */ (items[this.between(0, items.length - 1)]);
}
