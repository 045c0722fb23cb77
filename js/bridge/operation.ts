// Begins the runtime's asynchronous methods, other than `call`.

import { ToolbayError } from "../define/errors.js";
import { checkCallOptions, tenantOf } from "../options.js";
import type { Access, CallOptions } from "../runtime-types.js";
import { type Report, wire } from "./native.js";
import { ACCEPTED } from "./report.js";
import { Task } from "./task.js";
import type { View } from "./view.js";

export function beginOperation<Answer>(
  view: View,
  operation: { method: string; id: unknown },
  access: (Access & CallOptions) | undefined,
  outcome: Report = ACCEPTED,
): Task<Answer> {
  if (typeof operation.id !== "string")
    throw new ToolbayError("invalid_argument", "Pass the id as a string, as in result.id.");
  const text = wire({ ...operation, tenantId: tenantOf(access) });
  const { bridge, host } = view;
  bridge.shortCut.adoptAll();
  const options = checkCallOptions({ signal: access?.signal, locals: access?.locals });
  const resumes = operation.method === "resume";
  const task = resumes ? view.task<Answer>(options) : new Task<Answer>(bridge, options);
  task.resumes = resumes;
  if (resumes) task.generate ??= bridge.lentModels.get(operation.id);
  bridge.native.beginOperation(host, task.token, text, task.extras, ...outcome);
  return task;
}
