// A document that is there for only as long as the process that wrote it lives.

import type { DocumentRevision, Documents } from "../runtime/internals.js";

export interface Lease {
  /** Stops renewing it, so that it runs out. */
  drop(): void;
  /** Puts a lasting value in its place, or with `undefined` deletes it. It never rejects. */
  replace(value: unknown, keepMs?: number): Promise<unknown>;
}

/** Gives nothing if the document wasn't as expected. One that is then lost or deleted is never written again. */
export async function takeLease(
  documents: Documents,
  lease: DocumentRevision & { readonly keepMs: number },
): Promise<Lease | undefined> {
  let held = documents.save([lease]);
  if ((await held) === undefined) return undefined;
  const revise = (revision: DocumentRevision): Promise<unknown> => {
    held = held.then((expect) => expect && documents.save([{ ...revision, expect }]).catch(() => expect));
    return held;
  };
  const renewal = setInterval(() => revise(lease), lease.keepMs / 3).unref();
  const drop = (): void => clearInterval(renewal);
  return {
    drop,
    replace(value, keepMs) {
      drop();
      return revise({ ...lease, value, keepMs });
    },
  };
}
