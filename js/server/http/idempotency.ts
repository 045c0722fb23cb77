// The `Idempotency-Key` header. The core decides what each request with a key gets.

import { createHash } from "node:crypto";
import type { Documents } from "../../runtime/internals.js";
import type { KeyUse, Lease } from "../../runtime/lease-types.js";
import type { Report } from "../../shared/errors.js";
import { stringifyExactly } from "../../shared/exact-json.js";
import { sleep } from "../../shared/timers.js";
import type { ApiKey } from "../auth/keys.js";
import { isName, NAME_RULE } from "./body.js";
import { json, Refusal } from "./errors.js";

const WAIT_MS = 30_000;
const POLL_MS = 100;
const KEEP_CHARS = 1024 * 1024;

export interface Reply {
  readonly status?: number;
  readonly body: object;
  /** What is stored in place of a body that is too large. */
  readonly brief?: () => object;
}

/** One attempt to serve a request that has a key. */
export interface Attempt {
  /** What an earlier attempt, which never answered, was about to start. It must not be started again. */
  readonly earlier: string | undefined;
  /** Records the id of what is about to start. If this rejects, it must not start. */
  starting(id: string): Promise<void>;
}

export interface Work {
  serve(attempt: Attempt): Promise<Reply>;
  /** Gives a newer reply than the stored answer, if there is one. */
  update(answer: string): Promise<Reply | undefined>;
}

const digest = (...parts: string[]): string => createHash("sha256").update(JSON.stringify(parts)).digest("base64url");

export class Idempotency {
  readonly #documents: Documents;
  readonly #leaseMs: number;
  readonly #report: Report;

  constructor(documents: Documents, leaseMs: number, report: Report) {
    this.#documents = documents;
    this.#leaseMs = leaseMs;
    this.#report = report;
  }

  /** `sent` is all that makes two requests the same. */
  async once(request: Request, key: ApiKey, sent: readonly string[], work: Work): Promise<Response> {
    const name = request.headers.get("idempotency-key");
    if (!isName(name)) throw new Refusal("invalid_argument", `Idempotency-Key must be ${NAME_RULE}.`);
    const [lease, id, fingerprint] = [this.#documents.createLease(), digest(key.id, name), digest(...sent)];
    for (const deadline = performance.now() + WAIT_MS; ; await sleep(POLL_MS)) {
      const found = await lease.claimKey(key.tenantId, id, fingerprint, this.#leaseMs);
      if (found.is === "claimed") return this.#serve(lease, found, work);
      if (found.is === "answered") {
        const newer = await work.update(found.text);
        return json(newer ? stringifyExactly(newer.body) : found.text, found.status, { "idempotent-replayed": "true" });
      }
      if (found.is === "mismatch") {
        throw new Refusal("idempotency_mismatch", "This Idempotency-Key was used for another request. Use a new one.");
      }
      if (request.signal.aborted || performance.now() > deadline) throw inProgress();
    }
  }

  async #serve(lease: Lease, use: KeyUse, work: Work): Promise<Response> {
    const starting = async (started: string): Promise<void> => {
      await lease.startKey({ ...use, started }).catch((error) => {
        throw error.code === "conflict" ? inProgress() : error;
      });
      use = { ...use, started };
    };
    try {
      const { status = 200, body, brief } = await work.serve({ earlier: use.started, starting });
      const text = stringifyExactly(body);
      use = { ...use, answer: { status, text: brief && text.length > KEEP_CHARS ? stringifyExactly(brief()) : text } };
      return json(text, status);
    } finally {
      // The caller gets its answer even if that can't be stored yet.
      await lease.finishKey(use).catch(this.#report);
    }
  }
}

function inProgress(): Refusal {
  const problem = "Another request with this Idempotency-Key is being served. Try again.";
  return new Refusal("in_progress", problem, { "retry-after": "1" });
}
