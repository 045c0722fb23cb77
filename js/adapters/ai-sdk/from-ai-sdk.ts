// Tools that were written for the AI SDK, as Toolbay's own. The SDK isn't imported, so any version's will do.

import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { CallerContext, Context } from "../../define/context.js";
import { badDefinition, messageOf, misuse, ToolError } from "../../define/errors.js";
import { isObject } from "../../define/fields.js";
import type { Schema } from "../../define/infer.js";
import { checkOptions, FUNCTION } from "../../define/option-rules.js";
import { tool } from "../../define/tool.js";
import type { Tool } from "../../define/types.js";
import { messageReader } from "../../runtime/conversation.js";
import { validatorOf } from "../../schemas/validator.js";
import { endingOf, type ModelOutput } from "./model-output.js";
import { schemaOf } from "./sdk-schema.js";

export interface FromAiSdkOptions {
  /** What a tool gets as `experimental_context` in version 6, and `context` in version 7. By default, the call's `locals`. */
  readonly context?: ((caller: CallerContext<object>, toolName: string) => unknown) | undefined;
  /** What it gets as `messages`, for a loop of your own. By default, those of the `Agent` or `toAiSdk` that makes the call. */
  readonly messages?:
    | ((caller: CallerContext<object>, toolName: string) => readonly unknown[] | PromiseLike<readonly unknown[]>)
    | undefined;
}

interface SdkOptions {
  readonly toolCallId: string;
  /** `undefined` where no conversation is known. */
  readonly messages: readonly unknown[] | undefined;
  readonly context: unknown;
  readonly experimental_context: unknown;
}

interface SdkTool {
  readonly type?: string;
  readonly title?: string;
  readonly description?: string | ((options: object) => string);
  readonly inputSchema?: unknown;
  readonly outputSchema?: unknown;
  readonly contextSchema?: unknown;
  readonly needsApproval?: boolean | ((input: unknown, options: object) => unknown);
  execute(input: unknown, options: object): unknown;
  toModelOutput?(options: object): ModelOutput | PromiseLike<ModelOutput>;
}

/** Makes a tool of each entry in an AI SDK tool set, for `createRuntime`. */
export function fromAiSdk(tools: Readonly<Record<string, object>>, options: FromAiSdkOptions = {}): Tool[] {
  checkOptions("fromAiSdk", options, { context: FUNCTION, messages: FUNCTION });
  if (!isObject(tools) || "inputSchema" in tools) throw misuse("fromAiSdk takes tools by name, as in { weather }.");
  return Object.entries(tools).map(([name, given]) => {
    if (!isObject(given) || typeof given.execute !== "function") {
      throw badDefinition(name, "execute", "it has none. Give the SDK itself a tool that its provider or client runs.");
    }
    if ("parameters" in given && !given.inputSchema) {
      throw badDefinition(name, "parameters", "since version 5 of the AI SDK, this is inputSchema.");
    }
    return convert(name, given as unknown as SdkTool, options);
  });
}

function convert(name: string, given: SdkTool, options: FromAiSdkOptions): Tool {
  const { context: contextOf = ({ locals }) => locals } = options;
  const messagesOf = options.messages ?? messageReader();
  const { needsApproval, toModelOutput } = given;
  const read = (field: "inputSchema" | "outputSchema" | "contextSchema"): Schema | undefined => {
    try {
      // A dynamic tool's schema is usually an MCP server's.
      return schemaOf(given[field], field === "inputSchema" && given.type === "dynamic");
    } catch (error) {
      throw badDefinition(name, field, messageOf(error), error);
    }
  };
  const contextSchema = read("contextSchema");
  const sdkOptions = async (caller: CallerContext<object>): Promise<SdkOptions> => {
    const messages = await messagesOf(caller, name);
    const context = await parseContext(contextSchema, await contextOf(caller, name));
    return { toolCallId: caller.id, messages, context, experimental_context: context };
  };

  async function run(input: unknown, call: Context): Promise<void> {
    const { messages = [], ...others } = await sdkOptions(call);
    const returned = given.execute(input, { ...others, messages, abortSignal: call.signal });
    let output: unknown;
    if (Symbol.asyncIterator in Object(returned)) {
      // `toModelOutput` is written for the last value, and may be there to keep the others from the model.
      const wording = { content: toModelOutput && "The tool has not finished." };
      for await (output of returned as AsyncIterable<unknown>) {
        if ((await call.emitResult({ status: "ok", value: output }, wording)) === null) return;
      }
    } else output = await returned;

    const { outcome, content } = await endingOf(
      output,
      toModelOutput?.bind(given, { toolCallId: call.id, input, output }),
    );
    await call.finish(outcome, { content });
  }

  return tool({
    name,
    description: descriptionOf(name, given),
    input: read("inputSchema") as Schema,
    // With `toModelOutput`, the value may gain media.
    output: (toModelOutput ? undefined : read("outputSchema")) as Schema,
    needsApproval:
      typeof needsApproval === "function"
        ? async (input, caller) => askGate(needsApproval.bind(given, input), await sdkOptions(caller))
        : (needsApproval ?? undefined),
    run,
  })();
}

/** A gate that reads `messages` where none are known can't judge the call, so it is held whatever the gate says. */
async function askGate(gate: (options: object) => unknown, options: SdkOptions): Promise<boolean> {
  if (options.messages) return Boolean(await gate(options));
  let hasRead = false;
  const watched = {
    ...options,
    get messages() {
      hasRead = true;
      return [];
    },
  };
  try {
    return Boolean(await gate(watched)) || hasRead;
  } catch (error) {
    if (hasRead) return true;
    throw error;
  }
}

function descriptionOf(name: string, { description, title }: SdkTool): string | undefined {
  try {
    return typeof description === "function" ? description({ context: undefined }) : (description ?? title);
  } catch (error) {
    throw badDefinition(name, "description", "it is read once, with no context. Give a string.", error);
  }
}

async function parseContext(schema: Schema | undefined, context: unknown): Promise<unknown> {
  if (!schema || !("~standard" in schema)) return context;
  const verdict = await validatorOf(schema as StandardSchemaV1)(context);
  if (!verdict.issues) return verdict.value;
  throw ToolError.internal(`The context doesn't fit the tool's contextSchema: ${verdict.issues[0]?.message}`);
}
