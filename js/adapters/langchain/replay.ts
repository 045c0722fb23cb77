// A node that runs a whole turn starts again when one of its calls is resumed. So before it pauses, the answers to the
// turn's other calls are stored, and those calls are not made again.

import { setImmediate as nextTick } from "node:timers/promises";
import { isObject } from "../../define/fields.js";
import { tenantOf } from "../../runtime/access.js";
import { loadIntact } from "../../runtime/damaged-documents.js";
import type { DocumentAddress, DocumentRevision, Documents, FrameworkCall } from "../../runtime/internals.js";
import { digestOf } from "../../values/json.js";
import type { Caller } from "../options.js";
import { fingerprint, KEEP_MS } from "../pauses.js";
import type { Reply } from "../reply.js";

const COLLECTION = "toolbay.answers";

function addressOf(call: FrameworkCall, caller: Caller): DocumentAddress {
  const id = digestOf([caller.userId, caller.sessionId, call.turn, fingerprint(call)]);
  return { collection: COLLECTION, tenantId: tenantOf(caller), id };
}

function isReply(value: unknown): value is Reply {
  return isObject(value) && [value.id, value.status, value.content].every((field) => typeof field === "string");
}

/** The calls of one run of such a node. */
export class NodeReplies {
  readonly #documents: Documents;
  readonly #working = new Set<Promise<Reply>>();
  readonly #unsaved: DocumentRevision[] = [];
  #saving: Promise<unknown> | undefined;

  constructor(documents: Documents) {
    this.#documents = documents;
  }

  /** If a call is interrupted, the node's other replies are stored before the interrupt goes on. */
  async track(call: Promise<Reply>): Promise<Reply> {
    this.#working.add(call);
    try {
      return await call.finally(() => this.#working.delete(call));
    } catch (interruption) {
      await this.#save();
      throw interruption;
    }
  }

  load(call: FrameworkCall, caller: Caller): Promise<Reply | undefined> {
    return loadIntact(this.#documents, addressOf(call, caller), isReply);
  }

  note(call: FrameworkCall, caller: Caller, reply: Reply): void {
    this.#unsaved.push({ ...addressOf(call, caller), value: reply, keepMs: KEEP_MS });
  }

  /** Waits for the calls that are under way, and stores what has been noted. */
  async #save(): Promise<void> {
    do await Promise.allSettled([nextTick(), ...this.#working]);
    while (this.#working.size > 0);
    if (this.#unsaved.length > 0) this.#saving = this.#documents.save(this.#unsaved.splice(0));
    await this.#saving;
  }
}
