// What the server and its workers keep in the store's documents. Each has a format, so that later releases can read it.

import { ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import type { DocumentAddress, DocumentRevision, Documents, StoredDocument } from "../runtime/internals.js";
import { warn } from "../shared/warn.js";

const FORMAT = 1;

export interface TenantKey {
  readonly tenantId: string;
  readonly id: string;
}

export interface Versioned<Value> extends TenantKey {
  readonly version: string;
  readonly value: Value;
}

type SaveOptions = Pick<DocumentRevision, "expect" | "keepMs">;

/** Whether a stored object has the fields that its readers rely on. */
export type Shape = (value: Readonly<Record<string, unknown>>) => boolean;

export const isText = (value: unknown): value is string => typeof value === "string";
export const isTextOrAbsent = (value: unknown): boolean => value === undefined || isText(value);

export function isListOf(value: unknown, fits: (item: unknown) => boolean): boolean {
  return Array.isArray(value) && value.every(fits);
}

/** The problems that have been warned of, for each store. */
const warned = new WeakMap<Documents, Set<string>>();

/**
 * The documents of one kind. Fields may be added to `Value`, and never changed. One that can't be read is kept, and
 * named in a warning: `load` rejects with `store_unavailable`, and `select` leaves it out.
 */
export class Collection<Value extends object> {
  readonly #documents: Documents;
  readonly #name: string;
  readonly #shape: Shape | undefined;

  /** With no `shape`, only whether a document exists matters, and its value isn't checked. */
  constructor(documents: Documents, name: string, shape?: Shape) {
    this.#documents = documents;
    this.#name = name;
    this.#shape = shape;
  }

  async load(key: TenantKey): Promise<Versioned<Value> | undefined> {
    const found = await this.#documents.load(this.#address(key));
    const problem = found && this.#check(found);
    if (problem) throw new ToolbayError("store_unavailable", problem);
    return found && withoutFormat(found);
  }

  async select(selection: Omit<Parameters<Documents["select"]>[0], "collection"> = {}): Promise<Versioned<Value>[]> {
    const found = await this.#documents.select({ ...selection, collection: this.#name });
    return found.filter((document) => !this.#check(document)).map(withoutFormat<Value>);
  }

  /** A revision, for `Documents.save`. */
  put(key: TenantKey, value: Value, options: SaveOptions = {}): DocumentRevision {
    return { ...this.#address(key), ...options, value: { format: FORMAT, ...value } };
  }

  #address({ tenantId, id }: TenantKey): DocumentAddress {
    return { collection: this.#name, tenantId, id };
  }

  /** Why a document can't be read, if it can't. */
  #check({ tenantId, id, value }: StoredDocument): string | undefined {
    if (!this.#shape) return undefined;
    if (isObject(value) && value.format === FORMAT && this.#shape(value)) return undefined;
    const row = `The document ${JSON.stringify(id)} in ${this.#name}, of tenant ${JSON.stringify(tenantId)},`;
    const problem =
      isObject(value) && typeof value.format === "number" && value.format > FORMAT
        ? `${row} has format ${value.format}, from a later Toolbay. Upgrade to open it.`
        : `${row} is damaged, so it is passed over. Restore or delete its row.`;
    const known = warned.get(this.#documents) ?? new Set();
    if (!known.has(problem)) warn("TOOLBAY_STORE", problem);
    warned.set(this.#documents, known.add(problem));
    return problem;
  }
}

function withoutFormat<Value>({ tenantId, id, version, value: stored }: StoredDocument): Versioned<Value> {
  const { format: _format, ...value } = isObject(stored) ? stored : { format: FORMAT };
  return { tenantId, id, version, value: value as Value };
}
