// A server on loopback that plays a model over OpenAI's Chat Completions API.
import { json } from "node:stream/consumers";
import { listen } from "./loopback.js";

/** Arguments that are a string are sent as they are. */
export type Call = [id: string, name: string, input: object | string];
export type Turn = Call[] | ((answers: Record<string, string>) => Call[]);

interface ChatRequest {
  stream?: boolean;
  tools: { function: { name: string; parameters: object; strict?: boolean } }[];
  messages: { role: string; content: unknown; tool_call_id?: string }[];
}

function answersIn({ messages }: ChatRequest): Record<string, string> {
  return Object.fromEntries(messages.filter(({ role }) => role === "tool").map((m) => [m.tool_call_id, m.content]));
}

// Some clients fetch more than they are pointed at, such as a tokenizer.
const { fetch } = globalThis;
globalThis.fetch = async (target, options) => {
  const { hostname } = new URL(target instanceof Request ? target.url : target);
  if (hostname !== "127.0.0.1") throw new Error(`A test tried to reach ${hostname}.`);
  return fetch(target, options);
};

export type ChatModel = Awaited<ReturnType<typeof chatModel>>;

/** The reply depends only on how many turns the request holds, so that a conversation can be resumed many times. */
export async function chatModel(...turns: Turn[]) {
  const requests: ChatRequest[] = [];
  const server = await listen(async (incoming, outgoing) => {
    const request = (await json(incoming)) as ChatRequest;
    requests.push(request);
    const turn = turns[request.messages.filter(({ role }) => role === "assistant").length] ?? [];
    const calls = (typeof turn === "function" ? turn(answersIn(request)) : turn).map(([id, name, input], index) => ({
      index,
      id,
      type: "function",
      function: { name, arguments: typeof input === "string" ? input : JSON.stringify(input) },
    }));
    const message = {
      role: "assistant",
      ...(calls.length > 0 ? { content: null, tool_calls: calls } : { content: "Done." }),
    };
    const finish_reason = calls.length > 0 ? "tool_calls" : "stop";
    const usage = { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 };
    const reply = (choice: object) =>
      JSON.stringify({
        id: `reply_${requests.length}`,
        created: 1,
        model: "m",
        usage,
        choices: [{ index: 0, ...choice }],
      });
    if (!request.stream) {
      outgoing.setHeader("content-type", "application/json").end(reply({ message, finish_reason }));
      return;
    }
    const events = [reply({ delta: message }), reply({ delta: {}, finish_reason }), "[DONE]"];
    outgoing.setHeader("content-type", "text/event-stream").end(events.map((data) => `data: ${data}\n\n`).join(""));
  });
  return {
    client: { baseURL: server.url, apiKey: "unused" },
    requests,
    /** What the model was last told of each call. */
    answers: () => answersIn(requests.at(-1) as ChatRequest),
  };
}
