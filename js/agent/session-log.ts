// A session in the store: a head, and one document for each change, so that a send costs only what it adds.
// Every later release must read what is written here: fields may be added, and any other change needs a new format.

import type { ModelMessage } from "ai";
import { ToolbayError } from "../define/errors.js";
import { isObject } from "../define/fields.js";
import { tenantOf } from "../runtime/access.js";
import { reportDamage } from "../runtime/damaged-documents.js";
import type { DocumentAddress, Documents, StoredDocument } from "../runtime/internals.js";
import { newId } from "../shared/ids.js";
import { fromJson, toJson } from "./message-json.js";
import { refuseLater } from "./progress.js";
import { isMessage } from "./transcript.js";

const FORMAT = 1;
const [HEADS, CHANGES, LEASES] = ["sessions", "session-changes", "session-leases"];
const PAGE = 200;

/** What is fixed when a session is made. */
export interface SessionFields {
  /** Absent if none was given, which `requireTenant` distinguishes from `"default"`. */
  readonly tenantId?: string | undefined;
  readonly userId?: string | undefined;
  readonly skills?: readonly string[] | undefined;
  readonly system?: string | undefined;
}

interface Head extends SessionFields {
  readonly format: number;
  /** How many changes there are. Their ids are the session's, a slash, and their number from 0. */
  readonly changes: number;
}

interface Change {
  readonly format: number;
  /** Each message that is new or was edited, with its index. */
  readonly messages: readonly (readonly [at: number, message: ModelMessage])[];
}

export class SessionLog {
  readonly #documents: Documents;
  readonly #address: DocumentAddress;
  #version: string;
  #head: Head;
  /** How many of the changes `messages` has. */
  #read = 0;
  #messages: readonly ModelMessage[] = [];

  private constructor(documents: Documents, stored: StoredDocument) {
    const { tenantId, id, version } = stored;
    this.#documents = documents;
    this.#address = { collection: HEADS, tenantId, id };
    this.#version = version;
    this.#head = headIn(stored);
  }

  static async create(documents: Documents, fields: SessionFields): Promise<SessionLog> {
    const value: Head = { format: FORMAT, ...fields, changes: 0 };
    const address = { collection: HEADS, tenantId: tenantOf(fields), id: newId("ses") };
    const version = await documents.save([{ ...address, expect: null, value }]);
    if (version === undefined) throw taken(address.id);
    return new SessionLog(documents, { ...address, version, value });
  }

  /** Reads only the head. Without a tenant, it looks among every tenant's. */
  static async find(documents: Documents, id: string, tenantId: string | undefined): Promise<SessionLog> {
    if (typeof id !== "string" || !/^ses_[\da-f]{32}$/.test(id)) throw notFound(id);
    let head = await documents.load({ collection: HEADS, tenantId: tenantOf({ tenantId }), id });
    if (tenantId === undefined) head ??= (await documents.select({ collection: HEADS, prefix: id, limit: 1 }))[0];
    if (!head) throw notFound(id);
    return new SessionLog(documents, head);
  }

  get id(): string {
    return this.#address.id;
  }

  get fields(): SessionFields {
    return this.#head;
  }

  get messages(): readonly ModelMessage[] {
    return this.#messages;
  }

  /** Reads the changes that have been stored since the last read. */
  async refresh(): Promise<void> {
    await this.#readHead();
    const { tenantId, id } = this.#address;
    const messages = [...this.#messages];
    let read = this.#read;
    while (read < this.#head.changes) {
      const after = read > 0 ? this.#changeAt(read - 1).id : undefined;
      const limit = Math.min(PAGE, this.#head.changes - read);
      const page = await this.#documents.select({ collection: CHANGES, tenantId, prefix: `${id}/`, after, limit });
      // A row that isn't JSON is left out of a page. To go on without it could hide from the model what it has done.
      for (let at = 0; at < Math.max(page.length, 1); at++, read++) {
        const change = page[at]?.id === this.#changeAt(read).id ? page[at]?.value : undefined;
        if (isObject(change)) refuseLater(`Session ${id}`, change.format, FORMAT);
        if (apply(change, messages)) continue;
        // This throws if the session has been deleted meanwhile.
        await this.#readHead();
        throw reportDamage(this.#changeAt(read));
      }
    }
    this.#messages = messages;
    this.#read = read;
  }

  /** Stores the messages that differ from the stored ones, unless someone else has stored some since. */
  async write(messages: readonly ModelMessage[]): Promise<void> {
    const differing = messages.flatMap((message, at) =>
      message === this.#messages[at] ? [] : [[at, toJson(message)] as const],
    );
    if (differing.length === 0) return;
    const change: Change = { format: FORMAT, messages: differing };
    const head = { ...this.#head, changes: this.#head.changes + 1 };
    const version = await this.#documents.save([
      { ...this.#address, expect: this.#version, value: head },
      { ...this.#changeAt(this.#head.changes), value: change },
    ]);
    if (version === undefined) throw (await this.#documents.load(this.#address)) ? taken(this.id) : notFound(this.id);
    this.#version = version;
    this.#head = head;
    this.#read = head.changes;
    this.#messages = messages;
  }

  async delete(): Promise<void> {
    for (;;) {
      const changes = Array.from({ length: await this.#storedChanges() }, (_, at) => this.#changeAt(at));
      const gone = [{ ...this.#address, expect: this.#version }, ...changes];
      if (await this.#documents.save(gone.map((address) => ({ ...address, value: undefined })))) return;
      await this.#readHead();
    }
  }

  /**
   * Keeps other processes out while the work runs, so that they are refused before their model or tools do anything.
   * If the lease runs out anyway, `write` refuses one of the two.
   */
  async withLease<T>(leaseMs: number, work: () => Promise<T>): Promise<T> {
    const lease = this.#documents.createLease();
    const document = { ...this.#address, collection: LEASES, expect: null, value: { format: FORMAT } };
    if (!(await lease.take(document, leaseMs))) throw taken(this.id);
    try {
      return await work();
    } finally {
      // The core retries through an outage, and failing that the lease runs out.
      await lease.release().catch(() => {});
    }
  }

  /** The head's count of changes. Throws if damage has made that far more than there are. */
  async #storedChanges(): Promise<number> {
    const { changes } = this.#head;
    if (changes <= PAGE) return changes;
    const after = this.#changeAt(changes - PAGE).id;
    const last = { collection: CHANGES, tenantId: this.#address.tenantId, prefix: `${this.id}/`, after, limit: PAGE };
    if ((await this.#documents.select(last)).length > 0) return changes;
    await this.#readHead();
    throw reportDamage(this.#address);
  }

  async #readHead(): Promise<void> {
    const head = await this.#documents.load(this.#address);
    if (!head) throw notFound(this.id);
    this.#head = headIn(head);
    this.#version = head.version;
  }

  #changeAt(at: number): DocumentAddress {
    return { ...this.#address, collection: CHANGES, id: `${this.id}/${String(at).padStart(10, "0")}` };
  }
}

function headIn(stored: StoredDocument): Head {
  const { value } = stored;
  if (!isObject(value)) throw reportDamage(stored);
  const { format, changes, tenantId, userId, skills = [], system } = value;
  refuseLater(`Session ${stored.id}`, format, FORMAT);
  const isIntact =
    format === FORMAT &&
    Number.isSafeInteger(changes) &&
    Number(changes) >= 0 &&
    Array.isArray(skills) &&
    [tenantId, userId, system, ...skills].every((text) => text === undefined || typeof text === "string") &&
    tenantOf(value) === stored.tenantId;
  if (!isIntact) throw reportDamage(stored);
  return value as unknown as Head;
}

/** Applies a stored change to the messages. False if it is damaged. */
function apply(change: unknown, messages: ModelMessage[]): boolean {
  if (!isObject(change) || change.format !== FORMAT || !Array.isArray(change.messages)) return false;
  try {
    for (const [at, message] of change.messages) {
      if (!Number.isInteger(at) || at < 0 || at > messages.length || !isMessage(message)) return false;
      messages[at] = fromJson(message);
    }
    return true;
  } catch {
    return false;
  }
}

export function notFound(id: unknown): ToolbayError {
  return new ToolbayError("not_found", `There is no session ${JSON.stringify(String(id).slice(0, 64))}.`);
}

function taken(id: string): ToolbayError {
  return new ToolbayError("conflict", `Another process is sending to session ${id}. Send again when it has finished.`);
}
