// A server on loopback that plays a model, in each API's own wire format.
import { json } from "node:stream/consumers";
import { listen } from "./loopback.js";

/** A turn of the model. Arguments are raw text. Where an API signs reasoning, a turn with calls carries `SIGNATURE`. */
export interface Turn {
  readonly text?: string;
  readonly calls?: readonly (readonly [id: string, name: string, text: string])[];
  /** Ends at the token limit, or for this reason. */
  readonly cut?: boolean | string;
  /** More for each call to Anthropic or the Responses API. */
  readonly fields?: object;
  /** Answers with this HTTP status instead. */
  readonly status?: number;
}

export const SIGNATURE = "c2lnbmVk";

type Wire = { whole: object; events: object[] };
const halves = (text: string) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];
const reasonOr = (cut: Turn["cut"], limit: string) => (typeof cut === "string" ? cut : limit);
/** These APIs give whatever object had been written. */
const parsed = (text: string) => (text.endsWith("}") ? JSON.parse(text) : {});

function chat({ text, calls = [], cut }: Turn): Wire {
  const finish_reason = cut ? reasonOr(cut, "length") : calls.length > 0 ? "tool_calls" : "stop";
  const usage = { prompt_tokens: 10, completion_tokens: 5 };
  const call = (id: string, name: string, given: string) => ({
    id,
    type: "function",
    function: { name, arguments: given },
  });
  const deltas = [
    ...(text ? halves(text).map((content) => ({ content })) : []),
    ...calls.flatMap(([id, name, given], index) => [
      { tool_calls: [{ index, ...call(id, name, "") }] },
      ...halves(given).map((half) => ({ tool_calls: [{ index, function: { arguments: half } }] })),
    ]),
  ];
  const message = { role: "assistant", content: text, tool_calls: calls.map((fields) => call(...fields)) };
  return {
    whole: { choices: [{ index: 0, message, finish_reason }], usage },
    events: [
      ...deltas.map((delta) => ({ choices: [{ index: 0, delta }] })),
      { choices: [{ index: 0, delta: {}, finish_reason }], usage },
    ],
  };
}

function responses({ text, calls = [], cut, fields }: Turn): Wire {
  const output = [
    ...(calls.length > 0 ? [{ type: "reasoning", id: "rs", summary: [], encrypted_content: SIGNATURE }] : []),
    ...(text
      ? [
          {
            type: "message",
            id: "m",
            role: "assistant",
            status: "completed",
            content: [{ type: "output_text", text, annotations: [] }],
          },
        ]
      : []),
    ...calls.map(([id, name, given]) => ({
      type: "function_call",
      id: `fc_${id}`,
      call_id: id,
      name,
      arguments: given,
      status: "completed",
      ...fields,
    })),
  ];
  const usage = { input_tokens: 10, output_tokens: 5 };
  const response = {
    id: "r",
    created_at: 1,
    model: "m",
    status: cut ? "incomplete" : "completed",
    output,
    usage,
    incomplete_details: cut ? { reason: reasonOr(cut, "max_output_tokens") } : null,
  };
  const events = output.flatMap((item, output_index) => [
    { type: "response.output_item.added", output_index, item },
    ...(item.type === "message" ? halves(text ?? "") : []).map((delta) => ({
      type: "response.output_text.delta",
      item_id: "m",
      delta,
    })),
    { type: "response.output_item.done", output_index, item },
  ]);
  return {
    whole: response,
    events: [...events, { type: cut ? "response.incomplete" : "response.completed", response }],
  };
}

function anthropic({ text, calls = [], cut, fields }: Turn): Wire {
  type Block = [whole: object, start: object, deltas: object[]];
  const thinking = { type: "thinking", thinking: "" };
  const thought = [
    { type: "thinking_delta", thinking: "Hm." },
    { type: "signature_delta", signature: SIGNATURE },
  ];
  const blocks = calls.map(
    ([id, name, given]): Block => [
      { type: "tool_use", id, name, input: parsed(given), ...fields },
      { type: "tool_use", id, name, input: {}, ...fields },
      halves(given).map((partial_json) => ({ type: "input_json_delta", partial_json })),
    ],
  );
  if (text)
    blocks.unshift([
      { type: "text", text },
      { type: "text", text: "" },
      halves(text).map((half) => ({ type: "text_delta", text: half })),
    ]);
  if (calls.length > 0) blocks.unshift([{ ...thinking, thinking: "Hm.", signature: SIGNATURE }, thinking, thought]);
  const stop_reason = cut ? reasonOr(cut, "max_tokens") : calls.length > 0 ? "tool_use" : "end_turn";
  const message = { type: "message", id: "m", role: "assistant", usage: { input_tokens: 10, output_tokens: 5 } };
  return {
    whole: { ...message, content: blocks.map(([whole]) => whole), stop_reason },
    events: [
      { type: "message_start", message },
      ...blocks.flatMap(([, content_block, deltas], index) => [
        { type: "content_block_start", index, content_block },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        ...(cut && index === blocks.length - 1 ? [] : [{ type: "content_block_stop", index }]),
      ]),
      { type: "message_delta", delta: { stop_reason }, usage: message.usage },
      { type: "message_stop" },
    ],
  };
}

function gemini({ text, calls = [], cut }: Turn): Wire {
  const made = calls.map(([, name, given]) => ({
    functionCall: { name, args: parsed(given) },
    thoughtSignature: SIGNATURE,
  }));
  const chunk = (parts: object[], finishReason?: string) => ({
    candidates: [{ content: { role: "model", parts }, finishReason }],
    usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 5 },
  });
  const finishReason = cut ? "MAX_TOKENS" : "STOP";
  return {
    whole: chunk([...(text ? [{ text }] : []), ...made], finishReason),
    events: [...(text ? halves(text) : []).map((half) => chunk([{ text: half }])), chunk(made, finishReason)],
  };
}

/** Answers each request with the next turn, and keeps the requests' bodies. */
export async function modelServer(turns: readonly Turn[]) {
  const requests: Record<string, unknown>[] = [];
  const server = await listen(async (incoming, outgoing) => {
    const body = (await json(incoming)) as Record<string, unknown>;
    const turn = turns[requests.push(body) - 1] ?? { status: 400 };
    const path = incoming.url ?? "";
    if (turn.status) {
      const error = { type: "error", error: { type: "api_error", message: "Refused.", code: turn.status, status: "" } };
      return outgoing.writeHead(turn.status, { "retry-after-ms": "1" }).end(JSON.stringify(error));
    }
    const apis = { "/chat/completions": chat, "/responses": responses, "/messages": anthropic };
    const { whole, events } = (apis[path.replace("/v1", "") as keyof typeof apis] ?? gemini)(turn);
    if (!body.stream && !path.includes("stream")) {
      return outgoing
        .setHeader("content-type", "application/json")
        .end(JSON.stringify({ ...whole, id: `r${requests.length}` }));
    }
    outgoing.setHeader("content-type", "text/event-stream");
    return outgoing.end(events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
  });
  return { baseURL: server.url, requests };
}
