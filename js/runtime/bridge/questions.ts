// Answers the core's questions about a task, with what the app's code gives or throws.

import type { ModelAnswer, ModelRequest } from "../../define/context.js";
import { isEnvironmentError } from "../../define/environment.js";
import { ToolbayError } from "../../define/errors.js";
import type { OverrideSpec } from "../../define/types.js";
import type { Report } from "../../native/index.js";
import type { Question as AnyQuestion, ResultQuestion } from "../../native/messages.js";
import { validateInSlices } from "../../schemas/slices.js";
import { revive, type Validator } from "../../schemas/validator.js";
import { jsonOf } from "../../values/arguments.js";
import type { ToolCall } from "../types.js";
import { callerContext } from "./context.js";
import { ACCEPTED, isThenable, reportAnswer, reportIssues, reportThrown, reportValue } from "./report.js";
import { askResultHook } from "./result-hook.js";
import type { Task } from "./task.js";

type Question = Exclude<AnyQuestion, ResultQuestion>;
type Of<Kind extends Question["kind"]> = Extract<Question, { kind: Kind }>;
type Verdict = Awaited<ReturnType<Validator>>;

/** It answers at once if the app's code is synchronous. */
export function answer(task: Task, question: AnyQuestion): void {
  const { bridge, token } = task;
  if (question.kind === "onToolResult") {
    askResultHook(bridge, question, task.heldValue, (report) => bridge.answer(token, question.number, report));
    return;
  }
  let report: Report;
  try {
    const given = callApp(task, question);
    if (isThenable(given)) {
      void answerLater(task, question, given);
      return;
    }
    report = write(task, question, given);
  } catch (thrown) {
    report = writeThrown(task, thrown);
  }
  bridge.answer(token, question.number, report);
}

async function answerLater(task: Task, question: Question, given: PromiseLike<unknown>): Promise<void> {
  let report: Report;
  try {
    report = write(task, question, await given);
  } catch (thrown) {
    report = writeThrown(task, thrown);
  }
  task.bridge.answer(task.token, question.number, report);
}

function callApp(task: Task, question: Question): unknown {
  const { bridge } = task;
  const { hooks } = bridge;
  const { earlyAnswers } = task;
  if (earlyAnswers?.length && (question.kind === "validateInput" || question.kind === "hook"))
    return earlyAnswers.shift();
  switch (question.kind) {
    case "validateInput": {
      const value = revive(task.input.take(question.withOutput), question.revivals);
      task.parsed = undefined;
      return validateInSlices(bridge.tool(question.tool).validateInput as Validator, value, task.input.json.length);
    }
    case "hook": {
      const hook = question.hook === "callersOnToolCall" ? task.options.onToolCall : hooks[question.hook];
      return hook?.(question.call as ToolCall);
    }
    case "validateOutput":
      return (bridge.tool(question.tool).validateOutput as Validator)(bridge.original(question, task.heldValue).value);
    case "needsApproval":
      return needsApproval(task, question);
    case "fixed":
      return fixedValue(task, question);
    case "amount":
      return hooks.quotas?.amounts.get(question.quota)?.(question.call as ToolCall);
    case "link":
      return hooks.link?.(question.id);
    case "embed":
      return hooks.embed?.(question.texts);
    case "ready":
      return bridge.tool(question.tool).lifecycle?.ready();
    case "model":
      return askModel(task, question.number, question.request);
  }
}

function write(task: Task, question: Question, given: unknown): Report {
  switch (question.kind) {
    case "validateInput": {
      const verdict = given as Verdict;
      if (verdict.issues) return reportIssues(verdict.issues);
      task.parsed = verdict;
      return question.withOutput ? task.input.reportOutput(verdict.value) : ACCEPTED;
    }
    case "validateOutput": {
      const verdict = given as Verdict;
      return verdict.issues ? reportIssues(verdict.issues) : reportValue(task.bridge, verdict.value);
    }
    case "fixed":
      return [jsonOf(given)];
    case "embed":
      // JSON would write a typed array as an object.
      return [JSON.stringify(Array.from((given ?? []) as Iterable<number>[], (vector) => Array.from(vector)))];
    default:
      return reportAnswer(given);
  }
}

/** A packaged tool's validator that can't be loaded keeps its code, since the fault is not the tool's. */
function writeThrown({ bridge }: Task, thrown: unknown): Report {
  return reportThrown(bridge, thrown, isEnvironmentError(thrown) ? "reported" : "threw");
}

function needsApproval(task: Task, question: Of<"needsApproval">): unknown {
  const tool = task.bridge.tool(question.tool);
  const own = task.parsed ? task.parsed.value : question.input;
  const { layer } = question;
  const { needsApproval } = layer === undefined ? tool : (tool.overrides[layer] as OverrideSpec);
  const input = layer !== undefined && tool.parsedInput ? tool.parsedInput(own) : own;
  if (typeof needsApproval !== "function") return needsApproval;
  const ask = (): unknown => needsApproval(input, callerContext(question, tool, task.options));
  return task.supplyLocals(question)?.then(ask) ?? ask();
}

function fixedValue(task: Task, question: Of<"fixed">): unknown {
  const tool = task.bridge.tool(question.tool);
  const fixed = tool.overrides[question.layer]?.fixed?.[question.key];
  if (typeof fixed !== "function") return fixed;
  const compute = (): unknown => fixed(callerContext(question, tool, task.options));
  return task.supplyLocals(question)?.then(compute) ?? compute();
}

async function askModel(task: Task, number: number, request: ModelRequest): Promise<ModelAnswer> {
  const { generate } = task;
  if (!generate) throw new ToolbayError("unsupported", "This runtime has no model. Pass one to createRuntime.");
  const controller = new AbortController();
  task.generating ??= new Map();
  task.generating.set(number, controller);
  try {
    const { text, usage } = await generate(request, controller.signal);
    return { text: text.toWellFormed(), usage };
  } finally {
    task.generating.delete(number);
  }
}
