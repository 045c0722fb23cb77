/** Server-sent events may end a line with either. */
const [LF, CR] = [10, 13];
const NOTHING = Buffer.alloc(0);

/** Holds back the end of each chunk until its line is whole. */
export class WholeLines {
  /** Whether the last line has passed the limit. It is then no longer held back. */
  isTooLong = false;
  readonly #maxBytes: number;
  #held: Uint8Array[] = [];
  #heldBytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Gives the lines that this chunk completes. */
  add(chunk: Uint8Array): Buffer {
    this.isTooLong = this.#heldBytes + chunk.length > this.#maxBytes;
    const end = this.isTooLong ? chunk.length : chunk.lastIndexOf(LF) + 1 || chunk.lastIndexOf(CR) + 1;
    const lines = end > 0 ? Buffer.concat([...this.#held, chunk.subarray(0, end)]) : NOTHING;
    if (end > 0) [this.#held, this.#heldBytes] = [[], 0];
    if (end < chunk.length) this.#held.push(chunk.subarray(end));
    this.#heldBytes += chunk.length - end;
    return lines;
  }
}
