// Which of Toolbay's calls a framework paused for, kept in the runtime's store so that any process can carry on.
//
// A resumed call is looked up here rather than sent through the gate again. So hooks see it once, a gate that has
// since opened can't run it beside its record, and a yes only reaches a call that was put to someone with these arguments.

import { digestOf } from "../agent/json.js";
import { accessOf } from "../agent/standing.js";
import type { Documents, RelayedCall } from "../internals.js";
import type { Caller } from "./options.js";

const COLLECTION = "toolbay.pauses";
const KEEP_MS = 90 * 24 * 60 * 60 * 1000;

/** The same for equal calls. Arguments that can't be written all read alike, and the core refuses them all. */
export function fingerprint(call: RelayedCall): string {
  try {
    return digestOf([call.name, call.callId, call.arguments]);
  } catch {
    return digestOf([call.name, call.callId]);
  }
}

/** The run is left out, as an app may well give the request that resumes a call a `runId` of its own. */
function prefixOf({ name, callId }: Omit<RelayedCall, "arguments">, caller: Caller): string {
  return `${digestOf([caller.userId, caller.sessionId, name, callId])}.`;
}

function addressOf(call: RelayedCall, caller: Caller) {
  return { collection: COLLECTION, ...accessOf(caller), id: prefixOf(call, caller) + fingerprint(call) };
}

export class Pauses {
  constructor(private readonly documents: Documents) {}

  async record(call: RelayedCall, caller: Caller, id: string): Promise<void> {
    await this.documents.save([{ ...addressOf(call, caller), value: id, keepMs: KEEP_MS }]);
  }

  /** Toolbay's id for a call that was paused. */
  async find(call: RelayedCall, caller: Caller): Promise<string | undefined> {
    return (await this.documents.load(addressOf(call, caller)))?.value as string | undefined;
  }

  /** The same whatever the arguments, for a framework that doesn't say what they were. */
  async findAll(call: Omit<RelayedCall, "arguments">, caller: Caller): Promise<string[]> {
    const selection = { collection: COLLECTION, ...accessOf(caller), prefix: prefixOf(call, caller) };
    return (await this.documents.select(selection)).map(({ value }) => value as string);
  }
}
