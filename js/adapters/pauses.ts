// Which of Toolbay's calls a framework paused for, kept in the runtime's store so that any process can carry on.
//
// A resumed call is looked up here rather than prepared again. So hooks see it once, it can't run twice if it has
// since stopped needing approval, and an approval only reaches a call that was paused with these very arguments.
//
// A model's id for a call may come again, in a later turn or in someone else's conversation. So a pause is *bound* to
// a token that only its own conversation has. Where a framework has no token to give when it pauses, the pause is
// *open* until its first answer binds it. A *legacy* pause was stored before there were tokens or positions.

import { isObject } from "../define/fields.js";
import { tenantOf } from "../runtime/access.js";
import { loadIntact, selectIntact } from "../runtime/damaged-documents.js";
import type { Documents, FrameworkCall, StoredDocument } from "../runtime/internals.js";
import { DAY_MS } from "../shared/timers.js";
import { digestOf } from "../values/json.js";
import type { Caller } from "./options.js";

const COLLECTION = "toolbay.pauses";
const MAX_CANDIDATES = 100;
const MAX_CALLS = 100_000;
export const KEEP_MS = 90 * DAY_MS;

/** It is stored: fields may be added, never changed. */
export interface Pause {
  /** Toolbay's id for the call. */
  readonly id: string;
  /** Where in its conversation the call was made. Two conversations may be alike in this. */
  readonly position?: string | undefined;
  /** Where in its turn. */
  readonly index?: number | undefined;
  readonly isRepeat?: boolean | undefined;
  /** For a script in a graph: how many resume values it has used, and the call that was shown for the next. */
  readonly script?: { readonly used: number; readonly shown: string } | undefined;
  /** When, in Unix milliseconds. */
  readonly at?: number | undefined;
}

/** A pause that isn't bound yet. */
export interface Candidate extends Pause {
  readonly document: StoredDocument;
  readonly fingerprint: string;
}

/** A call whose arguments may not be known. */
export type Named = Omit<FrameworkCall, "arguments">;

/** The same for equal calls. Arguments that can't be written all read alike, and the core refuses them all. */
export function fingerprint(call: FrameworkCall): string {
  try {
    return digestOf([call.name, call.callId, call.arguments]);
  } catch {
    return digestOf([call.name, call.callId]);
  }
}

/** The run is left out, as an app may well give the request that resumes a call a `runId` of its own. */
function prefixOf({ name, callId }: Named, caller: Caller, ...kind: ["open" | "bound"] | []): string {
  return `${digestOf([caller.userId, caller.sessionId, name, callId, ...kind])}.`;
}

const isId = (value: unknown): value is string => typeof value === "string" && /^tc_[\da-f]{32}$/.test(value);

function isPause(value: unknown): value is Pause {
  if (!isObject(value)) return false;
  const { id, index = 0 } = value;
  return isId(id) && Number.isInteger(index) && Number(index) >= 0 && Number(index) < MAX_CALLS;
}

/** The pauses of one call of one caller. */
export class Pauses {
  readonly #documents: Documents;
  readonly #call: Named;
  readonly #caller: Caller;
  readonly #where: { readonly collection: string; readonly tenantId: string };
  /** Empty if the arguments aren't known, so that a search by prefix matches any. */
  readonly #fingerprint: string;

  constructor(documents: Documents, call: FrameworkCall | Named, caller: Caller) {
    this.#documents = documents;
    this.#call = call;
    this.#caller = caller;
    this.#where = { collection: COLLECTION, tenantId: tenantOf(caller) };
    this.#fingerprint = "arguments" in call ? fingerprint(call) : "";
  }

  /** A pause with a position is open as well as bound, as an app may not keep the token. */
  async record(pause: Pause, token: string | undefined): Promise<void> {
    const addresses = [
      ...(token === undefined ? [] : [this.#boundAt(token)]),
      ...(pause.position === undefined ? [] : [this.#openAt(pause)]),
    ];
    const value = { ...pause, at: Date.now() };
    await this.#documents.save(addresses.map((address) => ({ ...address, value, keepMs: KEEP_MS })));
  }

  bound(token: string): Promise<Pause | undefined> {
    return loadIntact(this.#documents, this.#boundAt(token), isPause);
  }

  /** The bound pause, whatever its token, if there is only one. */
  async onlyBound(): Promise<Pause | undefined> {
    const prefix = prefixOf(this.#call, this.#caller, "bound") + this.#fingerprint;
    const found = await selectIntact(this.#documents, { ...this.#where, prefix, limit: 2 }, isPause);
    return found.length === 1 ? found[0]?.value : undefined;
  }

  open(): Promise<Candidate[]> {
    return this.#candidates(prefixOf(this.#call, this.#caller, "open"), isPause, (pause) => pause);
  }

  legacy(): Promise<Candidate[]> {
    return this.#candidates(prefixOf(this.#call, this.#caller), isId, (id) => ({ id }));
  }

  /** Says whether this was the first to bind it. */
  async bind({ document, fingerprint, ...pause }: Candidate, token: string): Promise<boolean> {
    const taken = { ...this.#where, id: document.id, expect: document.version, value: undefined };
    const bound = { ...this.#boundAt(token, fingerprint), value: pause, keepMs: KEEP_MS };
    return (await this.#documents.save([taken, bound])) !== undefined;
  }

  /** For a bound pause that has its answer, so that no other conversation can take it for its own. */
  async close(pause: Pause): Promise<void> {
    await this.#documents.save([{ ...this.#openAt(pause), value: undefined }]);
  }

  async #candidates<Value>(
    start: string,
    isIntact: (value: unknown) => value is Value,
    pauseOf: (value: Value) => Pause,
  ): Promise<Candidate[]> {
    const selection = { ...this.#where, prefix: start + this.#fingerprint, limit: MAX_CANDIDATES };
    return (await selectIntact(this.#documents, selection, isIntact)).map((document) => {
      const [, fingerprint = ""] = document.id.split(".");
      return { ...pauseOf(document.value), document, fingerprint };
    });
  }

  #openAt({ id, position }: Pause) {
    const prefix = prefixOf(this.#call, this.#caller, "open");
    return { ...this.#where, id: `${prefix}${this.#fingerprint}.${digestOf([id, position])}` };
  }

  #boundAt(token: string, fingerprint = this.#fingerprint) {
    return { ...this.#where, id: `${prefixOf(this.#call, this.#caller, "bound")}${fingerprint}.${digestOf([token])}` };
  }
}
