// `Idempotency-Key`. The first request leases the key, writes down what it is about to start, and stores its answer.

import { createHash } from "node:crypto";
import { isObject } from "../../define/fields.js";
import type { Documents } from "../../runtime/internals.js";
import type { Report } from "../../shared/errors.js";
import { createLock } from "../../shared/lock.js";
import { sleep } from "../../shared/timers.js";
import type { ApiKey } from "../auth/keys.js";
import { Collection, DAY_MS, isText, isTextOrAbsent, type Shape, type TenantKey } from "../collection.js";
import { isName, NAME_RULE } from "./body.js";
import { json, Refusal } from "./errors.js";

const WAIT_MS = 30_000;
const POLL_MS = 100;
const KEEP_CHARS = 1024 * 1024;

export interface Reply {
  readonly status?: number;
  readonly body: object;
  /** What is kept in place of a body that is too large. */
  readonly brief?: () => object;
}

/** One go at a request that has a key. */
export interface Attempt {
  /** What an earlier go, which never answered, was about to start. It must not be started again. */
  readonly earlier: string | undefined;
  /** Writes down the id of what is about to start. If this rejects, it must not start. */
  starting(id: string): Promise<void>;
}

export interface Work {
  serve(attempt: Attempt): Promise<Reply>;
  /** Gives a newer reply than the stored answer, if there is one. */
  update(answer: string): Promise<Reply | undefined>;
}

interface Use {
  readonly fingerprint: string;
  readonly started?: string | undefined;
  readonly answer?: { readonly status: number; readonly text: string };
}

const isUse: Shape = ({ fingerprint, started, answer }) =>
  isText(fingerprint) &&
  isTextOrAbsent(started) &&
  (answer === undefined || (isObject(answer) && [200, 202].includes(answer.status as number) && isJson(answer.text)));

function isJson(text: unknown): boolean {
  try {
    return isText(text) && isObject(JSON.parse(text));
  } catch {
    return false;
  }
}

const digest = (...parts: string[]): string => createHash("sha256").update(JSON.stringify(parts)).digest("base64url");

export class Idempotency {
  readonly #documents: Documents;
  readonly #uses: Collection<Use>;
  readonly #leases: Collection<object>;
  readonly #leaseMs: number;
  readonly #report: Report;

  constructor(documents: Documents, leaseMs: number, report: Report) {
    this.#documents = documents;
    this.#uses = new Collection(documents, "idempotency-keys", isUse);
    this.#leases = new Collection(documents, "idempotency-leases");
    this.#leaseMs = leaseMs;
    this.#report = report;
  }

  /** `sent` is all that makes two requests the same. */
  async once(request: Request, key: ApiKey, sent: readonly string[], work: Work): Promise<Response> {
    const name = request.headers.get("idempotency-key");
    if (!isName(name)) throw new Refusal("invalid_argument", `Idempotency-Key must be ${NAME_RULE}.`);
    const [place, fingerprint] = [{ tenantId: key.tenantId, id: digest(key.id, name) }, digest(...sent)];
    for (const deadline = performance.now() + WAIT_MS; ; await sleep(POLL_MS)) {
      const found = await this.#uses.load(place);
      const use = found?.value ?? { fingerprint };
      if (use.fingerprint !== fingerprint) {
        throw new Refusal("idempotency_mismatch", "This Idempotency-Key was used for another request. Use a new one.");
      }
      if (use.answer) {
        const newer = await work.update(use.answer.text);
        const text = newer ? JSON.stringify(newer.body) : use.answer.text;
        return json(text, use.answer.status, { "idempotent-replayed": "true" });
      }
      const version = await this.#documents.save([
        this.#uses.put(place, use, { expect: found?.version ?? null, keepMs: DAY_MS }),
        this.#leases.put(place, {}, { expect: null, keepMs: this.#leaseMs }),
      ]);
      if (version !== undefined) return this.#attempt(place, use, version, work);
      if (request.signal.aborted || performance.now() > deadline) throw inProgress();
    }
  }

  async #attempt(place: TenantKey, first: Use, taken: string, work: Work) {
    let [use, version] = [first, taken];
    const next = createLock();
    /** Whoever takes the key over changes its version, which shuts this attempt out. */
    const write = (change: Partial<Use>, then: "hold" | "release"): Promise<void> =>
      next(async () => {
        const changed = { ...use, ...change };
        const isUnused = then === "release" && changed.started === undefined && !changed.answer;
        const terms = { expect: version, keepMs: DAY_MS };
        const saved = await this.#documents.save([
          isUnused ? this.#uses.delete(place, terms) : this.#uses.put(place, changed, terms),
          then === "hold" ? this.#leases.put(place, {}, { keepMs: this.#leaseMs }) : this.#leases.delete(place),
        ]);
        if (saved === undefined) throw inProgress();
        [use, version] = [changed, saved];
      });
    const renewal = setInterval(() => write({}, "hold").catch(() => {}), this.#leaseMs / 3);
    let outcome: Partial<Use> = {};
    try {
      const reply = await work.serve({ earlier: first.started, starting: (started) => write({ started }, "hold") });
      const { status = 200, body, brief } = reply;
      const text = JSON.stringify(body);
      outcome = { answer: { status, text: brief && text.length > KEEP_CHARS ? JSON.stringify(brief()) : text } };
      return json(text, status);
    } finally {
      clearInterval(renewal);
      // The caller gets its answer even if it can't be stored. A repeat then goes by what was started.
      await write(outcome, "release").catch(this.#report);
    }
  }
}

function inProgress(): Refusal {
  const problem = "Another request with this Idempotency-Key is being served. Try again.";
  return new Refusal("in_progress", problem, { "retry-after": "1" });
}
