// Begins the runtime's asynchronous methods, other than `call` and `begin`.

import { misuse } from "../../define/errors.js";
import { type Report, wire } from "../../native/index.js";
import { LIST_FILTERS } from "../call-list.js";
import type { QueuedOptions } from "../internals.js";
import { checkCallOptions, readAccess } from "../options.js";
import type { Access } from "../types.js";
import { ACCEPTED } from "./report.js";
import { Task } from "./task.js";
import type { View } from "./view.js";

/** The options that a method takes besides those of `Access`. */
const OTHER_OPTIONS: Readonly<Record<string, readonly string[]>> = {
  resume: ["locals", "signal", "onToolCall"],
  resolve: ["by"],
  approve: ["by", "input", "remember", "resume", "locals", "signal", "onToolCall"],
  deny: ["by", "reason"],
  "calls.list": LIST_FILTERS,
};

export function beginOperation<Answer>(
  view: View,
  { place, ...operation }: { method: string; id: unknown } & Pick<QueuedOptions, "place">,
  given: (Access & Omit<QueuedOptions, "place">) | undefined,
  outcome: Report = ACCEPTED,
): Task<Answer> {
  const { method, id } = operation;
  if (typeof id !== "string") throw misuse("Pass the id as a string, as in result.id.");
  const access = readAccess(method, given, ...(OTHER_OPTIONS[method] ?? []));
  const text = wire({ ...operation, access });
  const { bridge, runtimeId } = view;
  bridge.fastCalls.adoptAll();
  bridge.findTelemetry();
  const options = checkCallOptions({ signal: given?.signal, locals: given?.locals, onToolCall: given?.onToolCall });
  const resumes = method === "resume";
  const task = resumes ? view.task<Answer>(options) : new Task<Answer>(bridge, options);
  task.resumes = resumes;
  if (resumes) task.generate ??= bridge.parkedModels.get(id);
  bridge.native.operations.begin(runtimeId, task.token, text, task.flags, place?.handle, ...outcome);
  return task;
}
