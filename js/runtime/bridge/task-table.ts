// A bridge's open tasks, by token. A `Map` that keeps going between empty and one entry is rebuilt each time.

import type { Task } from "./task.js";

const SLOTS = 64;

export class TaskTable {
  size = 0;
  /** Tokens are handed out in turn, so open tasks seldom want the same slot. */
  readonly #slots = new Array<Task | undefined>(SLOTS).fill(undefined);
  readonly #others = new Map<number, Task>();

  get(token: number): Task | undefined {
    const task = this.#slots[token % SLOTS];
    if (task?.token === token) return task;
    return this.#others.size > 0 ? this.#others.get(token) : undefined;
  }

  add(task: Task): void {
    const slot = task.token % SLOTS;
    if (this.#slots[slot]) this.#others.set(task.token, task);
    else this.#slots[slot] = task;
    this.size++;
  }

  delete(token: number): void {
    const slot = token % SLOTS;
    if (this.#slots[slot]?.token === token) this.#slots[slot] = undefined;
    else if (!this.#others.delete(token)) return;
    this.size--;
  }
}
