// Wraps the model of one of the AI SDK's steps, to send it its provider's schemas and to amend the calls that it makes.
//
// The SDK gives a tool no id for its turn, and a model's ids may repeat, so each call gets a token in its provider
// metadata. The SDK keeps that in model messages and UI messages alike.

import { randomUUID } from "node:crypto";
import { apiOf, providerOf } from "../../agent/model-provider.js";
import { type FinishReason, isCutOffInSdk, namespaceOf, unfinished } from "../../agent/unsound-calls.js";
import type { Adapter } from "../adapter.js";
import { toEnvelope } from "../arguments.js";
import { foreignName } from "../foreign-calls.js";
import { overrideMethods } from "../override-methods.js";
import type { SentSchemas, SentTool } from "./schemas.js";

interface Part {
  readonly type: string;
  readonly toolCallId: string;
  readonly toolName?: string;
  readonly input: string;
  readonly providerMetadata?: { readonly toolbay?: object };
  readonly finishReason?: FinishReason;
}

interface Request {
  readonly tools?: readonly SentTool[];
}

interface Model {
  doGenerate(request: Request): PromiseLike<{ readonly content: readonly Part[]; readonly finishReason: FinishReason }>;
  doStream(request: Request): PromiseLike<{ readonly stream: ReadableStream<Part> }>;
}

/** The parts of a stream that may come between a turn's last call and its end. */
const CLOSING = /-end$|^(raw|response-metadata)$/;

/** By a step's messages, which the SDK hands to `prepareStep` and then to the step's tools. */
const tokens = new WeakMap<object, string>();

/** The token on the calls of the turn that followed these messages, if the app used the model that adds one. */
export function tokenOf(messages: object): string | undefined {
  return tokens.get(messages);
}

export function wrapModel<Given extends object>(
  given: Given,
  messages: object,
  { offers, repairName }: Pick<Adapter<[]>, "offers" | "repairName">,
  schemas: SentSchemas,
): Given {
  const model = given as Model;
  const turn = randomUUID();
  const nameOf = ({ toolName = "" }: Part): string => repairName(toolName, offers);
  const isOurCall = (part: Part): boolean => part.type === "tool-call" && offers(nameOf(part));

  function begin(request: Request) {
    const { tools, note } = schemas.choose(request.tools, providerOf(given));
    /** `finish` is given for the last part of the turn. */
    function amend(part: Part, finish?: FinishReason): Part {
      if (!isOurCall(part)) return part;
      const { providerMetadata } = part;
      const toolName = nameOf(part);
      const namespace = namespaceOf(...Object.values(providerMetadata ?? {}));
      if (namespace && namespace !== offeredNamespace(tools, toolName)) {
        return { ...part, toolName: foreignName(namespace, toolName) };
      }
      const isCut = finish && isCutOffInSdk(finish, part.input, apiOf(given));
      const input = isCut ? JSON.stringify(toEnvelope(unfinished(part.input))) : part.input;
      tokens.set(messages, turn);
      const toolbay = { turn, ...note(toolName, part.toolCallId, input) };
      return { ...part, input, providerMetadata: { ...providerMetadata, toolbay } };
    }
    return { sent: tools ? { ...request, tools } : request, amend };
  }

  const methods: Model = {
    async doGenerate(request) {
      const { sent, amend } = begin(request);
      const reply = await model.doGenerate(sent);
      const last = reply.content.at(-1);
      return {
        ...reply,
        content: reply.content.map((part) => amend(part, part === last ? reply.finishReason : undefined)),
      };
    },
    async doStream(request) {
      const { sent, amend } = begin(request);
      const reply = await model.doStream(sent);
      // A call is held back until what follows it shows whether the model finished it.
      let held: Part | undefined;
      const amending = new TransformStream<Part, Part>({
        transform(part, into) {
          if (held && !CLOSING.test(part.type)) {
            into.enqueue(amend(held, part.type === "error" ? { unified: "error" } : part.finishReason));
            held = undefined;
          }
          if (isOurCall(part)) held = part;
          else into.enqueue(part);
        },
        flush: (into) => held && into.enqueue(amend(held, { unified: "error" })),
      });
      return { ...reply, stream: reply.stream.pipeThrough(amending) };
    },
  };
  return overrideMethods(given, methods);
}

/** The OpenAI namespace that the app itself has put one of our tools in. */
function offeredNamespace(tools: readonly SentTool[] | undefined, toolName: string): string | undefined {
  return tools?.find(({ name }) => name === toolName)?.providerOptions?.openai?.namespace?.name;
}
