// What the server and its workers keep in the store's documents. Each has a format, so that it can be opened for ever.

import { ToolbayError } from "../define/errors.js";
import type { DocumentAddress, DocumentRevision, Documents, StoredDocument } from "../internals.js";

const FORMAT = 1;

export const DAY_MS = 24 * 60 * 60 * 1000;

export interface Place {
  readonly tenantId: string;
  readonly id: string;
}

export interface Versioned<Value> extends Place {
  readonly version: string;
  readonly value: Value;
}

type Terms = Pick<DocumentRevision, "expect" | "keepMs">;

/** The documents of one kind. Fields may be added to `Value`, and never changed. */
export class Collection<Value extends object> {
  readonly #documents: Documents;
  readonly #name: string;

  constructor(documents: Documents, name: string) {
    this.#documents = documents;
    this.#name = name;
  }

  async load(place: Place): Promise<Versioned<Value> | undefined> {
    const found = await this.#documents.load(this.#address(place));
    return found && this.#open(found);
  }

  async select(selection: Omit<Parameters<Documents["select"]>[0], "collection"> = {}): Promise<Versioned<Value>[]> {
    const found = await this.#documents.select({ ...selection, collection: this.#name });
    return found.map((document) => this.#open(document));
  }

  /** A revision, for `Documents.save`. */
  put(place: Place, value: Value, terms: Terms = {}): DocumentRevision {
    return { ...this.#address(place), ...terms, value: { format: FORMAT, ...value } };
  }

  /** A revision, for `Documents.save`. */
  delete(place: Place, terms: Terms = {}): DocumentRevision {
    return { ...this.#address(place), ...terms, value: undefined };
  }

  #address({ tenantId, id }: Place): DocumentAddress {
    return { collection: this.#name, tenantId, id };
  }

  #open({ tenantId, id, version, value: stored }: StoredDocument): Versioned<Value> {
    const { format, ...value } = stored as { format: number };
    if (format > FORMAT) {
      const problem = `The store's ${this.#name} have format ${format}, from a later Toolbay. Upgrade to open them.`;
      throw new ToolbayError("store_unavailable", problem);
    }
    return { tenantId, id, version, value: value as Value };
  }
}
