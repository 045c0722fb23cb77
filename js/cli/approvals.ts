import { userInfo } from "node:os";
import type { CallRecord } from "../runtime/internals.js";
import { cell, preview, table, time, visibleJson } from "../shared/terminal.js";
import {
  type Action,
  type Command,
  expectArguments,
  type Flags,
  type Invocation,
  type Output,
  runAction,
  UsageError,
  valueFlags,
} from "./command.js";
import { FILTER_FLAGS, filtersOf, listAll, logCursor } from "./filters.js";
import { readArguments } from "./input.js";
import { listStanding, REMEMBER_FLAGS, rememberOf, revoke } from "./standing.js";
import { STORE_FLAGS, statusLabel, withStore } from "./store.js";

const ACTIONS: Readonly<Record<string, Action>> = {
  list: { takes: Object.keys(FILTER_FLAGS), run: list },
  show: { takes: [], run: show },
  approve: { takes: ["by", "input", ...REMEMBER_FLAGS, "any-input"], run: approve },
  deny: { takes: ["by", "reason"], run: deny },
  standing: { takes: [], run: listStanding },
  revoke: { takes: [], run: revoke },
};

export const flags: Flags = {
  ...STORE_FLAGS,
  ...FILTER_FLAGS,
  ...valueFlags("by", "input", "reason", ...REMEMBER_FLAGS),
  "any-input": { type: "boolean" },
};

export const run: Command["run"] = (invocation) => runAction(ACTIONS, invocation);

async function list(invocation: Invocation): Promise<Output> {
  expectArguments(invocation);
  const filters = filtersOf(invocation);
  const { calls, cursor } = await withStore(invocation, ({ journal, access }) =>
    listAll((options) => journal.list(options, { undecided: true }), {
      order: "oldest",
      ...access,
      ...filters,
    }),
  );
  logCursor(cursor);
  if (calls.length === 0) return { json: calls, text: "No call is waiting for a decision." };
  const rows = calls.map(({ id, tenantId, userId, name, trust, input, heldFor = [] }) => {
    const gates = [...new Set(heldFor.map(({ gate }) => gate))].join() || "-";
    return [id, cell(tenantId), cell(userId), cell(name), gates, trust, preview(input)];
  });
  const listing = table([["ID", "TENANT", "USER", "TOOL", "HELD FOR", "SESSION TRUST", "ARGUMENTS"], ...rows]);
  return { json: calls, text: `${listing}\n\nFor a call's whole arguments: toolbay approvals show ID --store FILE` };
}

async function show(invocation: Invocation): Promise<Output> {
  const [id = ""] = expectArguments(invocation, "ID");
  const entry = await withStore(invocation, ({ journal, access }) => journal.record(id, access));
  return { json: entry, text: describe(entry) };
}

async function approve(invocation: Invocation): Promise<Output> {
  const [id = ""] = expectArguments(invocation, "ID");
  const [by, given, remember] = [approverOf(invocation), invocation.values.input, rememberOf(invocation)];
  const input = given && (await readArguments(given));
  const entry = await withStore(invocation, async ({ runtime, journal, access }) => {
    await runtime.approvals.approve(id, { ...access, by, input, remember });
    return journal.record(id, access);
  });
  const more = remember ? " Later calls like it need no approval: see toolbay approvals standing." : "";
  return { json: entry, text: `Approved ${id}. It runs when the app resumes it.${more}` };
}

async function deny(invocation: Invocation): Promise<Output> {
  const [id = ""] = expectArguments(invocation, "ID");
  const by = approverOf(invocation);
  const entry = await withStore(invocation, async ({ runtime, journal, access }) => {
    await runtime.approvals.deny(id, { ...access, by, reason: invocation.values.reason });
    return journal.record(id, access);
  });
  return { json: entry, text: `Denied ${id}.` };
}

function approverOf(invocation: Invocation): string {
  try {
    return invocation.values.by ?? userInfo().username;
  } catch {
    throw new UsageError("This user has no name to record. Give --by NAME.");
  }
}

function describe(entry: CallRecord): string {
  const { decision, resolution, annotations, repairs, expiresAt } = entry;
  const quoted = (text: string | undefined): string | undefined => text && visibleJson(text);
  const signed = (by: string | null | undefined, at: number): string =>
    `${by ? `by ${quoted(by)} ` : ""}at ${time(at)}`;
  const facts = Object.entries({
    Call: entry.id,
    Tool: cell(entry.name),
    Status: statusLabel(entry),
    Tenant: quoted(entry.tenantId),
    User: quoted(entry.userId),
    Session: quoted(entry.sessionId),
    Run: quoted(entry.runId),
    Script: entry.parentId,
    Trust: entry.trust === "untrusted" ? "untrusted: the session had read outside content before this call" : "trusted",
    "Held for": entry.heldFor
      ?.map((held) => {
        const detail = held.gate === "quota" ? held.name : "reason" in held && quoted(held.reason);
        return detail ? `${held.gate}: ${detail}` : held.gate;
      })
      .join(", "),
    "Edit refused": quoted(entry.editRefusal),
    Annotations: Object.keys(annotations).length > 0 ? visibleJson(annotations) : undefined,
    Repairs: repairs.length > 0 ? preview(repairs) : undefined,
    Made: time(entry.createdAt),
    Expires: expiresAt === undefined ? undefined : time(expiresAt),
    [decision?.approved ? "Approved" : "Denied"]: decision && signed(decision.by, decision.at),
    Standing: decision?.standingId,
    Reason: quoted(decision?.reason),
    Resolved: resolution && signed(resolution.by, resolution.at),
    Result: entry.status === "pending" ? undefined : quoted(entry.content),
  }).filter((fact): fact is [string, string] => fact[1] !== undefined);
  const block = (heading: string, input: unknown): string => `${heading}:\n${visibleJson(input, 2)}`;
  return [
    facts.map(([label, value]) => label.padEnd(13) + value).join("\n"),
    block("Arguments", entry.input),
    ...("editedInput" in entry ? [block("Edited arguments, which run instead", entry.editedInput)] : []),
  ].join("\n\n");
}
