// What the server says of calls. docs/reference/http-api.md describes each field.

export type Status = "ok" | "error" | "denied" | "timeout" | "cancelled" | "unknown" | "pending" | "running";
export type Trust = "trusted" | "untrusted";

export interface Me {
  readonly name: string;
  readonly tenantId: string;
  readonly userId?: string;
  readonly scopes: readonly string[];
}

export interface Decision {
  readonly approved: boolean;
  readonly edited: boolean;
  readonly at: number;
  readonly by?: string;
  readonly reason?: string;
  readonly standingId?: string;
}

export interface Gate {
  readonly gate: "tool" | "hook" | "quota";
  readonly reason?: string;
  readonly name?: string;
}

export interface Call {
  readonly id: string;
  readonly name: string;
  readonly status: Status;
  readonly content: string;
  readonly input?: unknown;
  readonly editedInput?: unknown;
  readonly editRefusal?: string;
  readonly annotations: Readonly<Record<string, boolean>>;
  readonly trust: Trust;
  readonly repairs: readonly { readonly path: string; readonly kind: string }[];
  readonly heldFor?: readonly Gate[];
  readonly decision?: Decision;
  readonly resolution?: { readonly by: string | null; readonly at: number };
  readonly error?: { readonly code: string; readonly message: string };
  readonly userId?: string;
  readonly sessionId?: string;
  readonly runId?: string;
  readonly parentId?: string;
  readonly isScript?: boolean;
  readonly waitingFor?: readonly string[];
  readonly createdAt: number;
  readonly expiresAt?: number;
  readonly durationMs?: number;
}

export interface Quota {
  readonly name: string;
  readonly per: "all" | "tenant" | "user" | "session" | "run";
  readonly max: number;
  readonly used?: number;
  readonly windowMs?: number;
  readonly sameInput?: boolean;
  readonly cost?: string | number;
}

export interface Review {
  readonly call: Call;
  readonly inputJson: string;
  readonly editedInputJson?: string;
  readonly description?: string;
  readonly prompt?: string;
  readonly quotas: readonly Quota[];
  readonly result?: { readonly bytes: number; readonly url?: string };
}

export interface EditPreview {
  readonly inputJson: string;
  readonly changed: boolean;
  readonly complete: boolean;
}

/** The calls that a standing approval answers. */
export interface Terms {
  readonly name: string;
  readonly per: "session" | "user";
  readonly userId?: string | undefined;
  readonly sessionId?: string | undefined;
  readonly same?: readonly string[] | undefined;
  readonly input: unknown;
  readonly trust: Trust;
}

export interface StandingApproval extends Terms {
  readonly id: string;
  readonly by?: string;
  readonly approvedCall: string;
  readonly createdAt: number;
  readonly expiresAt?: number;
}

/** An event of `/v1/events`, which has as much of its call as its type carries. */
export type LiveEvent = Partial<Call> & { readonly type: string; readonly id: string };

export const isOver = ({ status }: Call): boolean => status !== "pending" && status !== "running";

/** An `unknown` call may yet be settled. */
export const isFinal = (call: Call): boolean => isOver(call) && call.status !== "unknown";

/** A script is `pending` too while it waits for its calls. It is decided itself only if it was held before it began. */
export const isWaiting = ({ status, decision, isScript, heldFor }: Call): boolean =>
  status === "pending" && !decision && (!isScript || !!heldFor);

/** Whether an event may have changed which calls wait. */
export const isOfApproval = ({ status, heldFor, decision }: LiveEvent): boolean =>
  status === "pending" || !!heldFor || !!decision;
