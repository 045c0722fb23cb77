/** What transactions promise, written as plainly as it can be: lists that are searched from end to end. */

export type Op =
  | { do: "get" | "delete"; key: string }
  | { do: "put"; key: string; value: unknown }
  | { do: "undo"; label: string; amended: boolean }
  | { do: "stage"; channel: string; key: string; label: string };

export interface Step {
  readonly ops: readonly Op[];
  readonly output: { readonly id: string; readonly seen: readonly unknown[] };
}

export class ReferenceWorld {
  /** Every undo and delivery that must have happened, in order. */
  readonly happenings: string[] = [];
  readonly commits: { readonly tenant: string; readonly ops: readonly Op[] }[] = [];

  /** A tenant's committed operations, from the commit with this index on. */
  committed(tenant: string, from = 0): Op[] {
    return this.commits.slice(from).flatMap((commit) => (commit.tenant === tenant ? commit.ops : []));
  }
}

const writes = (op: Op, key: string): boolean => (op.do === "put" || op.do === "delete") && op.key === key;

export class ReferenceTransaction {
  status: "open" | "committed" | "rolled_back" | "aborted" = "open";
  steps: Step[] = [];
  readonly #commitsBefore: number;
  /** What it has read of others' work, in steps that were undone too, and how many commits there were by then. */
  readonly #reads: { readonly key: string; readonly commits: number }[] = [];

  constructor(
    readonly world: ReferenceWorld,
    readonly tenant: string,
  ) {
    this.#commitsBefore = world.commits.length;
  }

  get nextStep(): number {
    return this.steps.length + 1;
  }

  get #ops(): Op[] {
    return this.steps.flatMap((step) => step.ops);
  }

  /** Adds a step, and gives what its reads see. A missing key is "missing". */
  run(id: string, ops: readonly Op[]): Step["output"] {
    const seen = ops.flatMap((op, index) => {
      if (op.do !== "get") return [];
      const own = [...this.#ops, ...ops.slice(0, index)];
      if (!own.some((earlier) => writes(earlier, op.key)))
        this.#reads.push({ key: op.key, commits: this.world.commits.length });
      const history = [...this.world.committed(this.tenant), ...own];
      const last = history.findLast((earlier) => writes(earlier, op.key));
      return [last?.do === "put" ? last.value : "missing"];
    });
    this.steps.push({ ops, output: { id, seen } });
    return { id, seen };
  }

  rewind(step: number): void {
    const undone = this.steps.splice(step - 1).flatMap(({ ops }) => ops);
    for (const op of undone.reverse()) {
      if (op.do === "undo") this.world.happenings.push(`${this.tenant} undoes ${op.label}${op.amended ? "+" : ""}`);
    }
  }

  end(status: "rolled_back" | "aborted"): void {
    this.rewind(1);
    this.status = status;
  }

  /** How many effects leave. */
  commit(): number | "conflict" | "stale-read" | "reused-key" {
    const { world, tenant } = this;
    const ops = this.#ops;
    const others = world.committed(tenant, this.#commitsBefore);
    if (ops.some((op) => "key" in op && writes(op, op.key) && others.some((other) => writes(other, op.key)))) {
      this.end("aborted");
      return "conflict";
    }
    const isStale = this.#reads.some(({ key, commits }) =>
      world.committed(tenant, commits).some((op) => writes(op, key)),
    );
    const staged = [...world.committed(tenant), ...ops].filter((op) => op.do === "stage");
    const isReused = staged.some((op) =>
      staged.some((to) => to.channel === op.channel && to.key === op.key && to.label !== op.label),
    );
    if (isReused || (isStale && ops.some((op) => op.do !== "get" && op.do !== "undo"))) {
      this.end("aborted");
      return isReused ? "reused-key" : "stale-read";
    }
    const firsts = staged.filter((op) => op === staged.find((to) => to.channel === op.channel && to.key === op.key));
    const leaving = firsts.filter((op) => ops.includes(op));
    world.happenings.push(...leaving.map((op) => `${tenant} sends ${op.label} on ${op.channel} as ${op.key}`));
    world.commits.push({ tenant, ops });
    this.status = "committed";
    return leaving.length;
  }
}

/** How far `onFailure: "rewind"` goes back. */
export class ReferenceLadder {
  #rungs = ["one", "two"];
  #hasReset = false;
  #furthestFailure = 0;
  #longest = 0;
  #replayed = 0;

  succeeded(step: number): void {
    this.#longest = Math.max(this.#longest, step);
    if (step < this.#furthestFailure) return;
    this.#rungs = ["one", "two"];
    this.#furthestFailure = 0;
  }

  /** Each outcome that is allowed. The budget is only about 2·N·log2(N), so near it there are two. */
  failed(step: number, producer: number | undefined): (number | "abort")[] {
    this.#longest = Math.max(this.#longest, step);
    this.#furthestFailure = Math.max(this.#furthestFailure, step);
    const target = producer ?? this.#blindly(step);
    if (target === "abort") return [target];
    this.#replayed += step - target + 1;
    const over = this.#replayed - 2 * this.#longest * Math.log2(this.#longest);
    if (over <= 0) return [target];
    return over <= 6 ? [target, "abort"] : ["abort"];
  }

  #blindly(step: number): number | "abort" {
    const rung = this.#rungs.shift();
    if (rung) return Math.max(1, step - (rung === "one" ? 1 : 2));
    if (this.#hasReset) return "abort";
    this.#hasReset = true;
    return 1;
  }
}
