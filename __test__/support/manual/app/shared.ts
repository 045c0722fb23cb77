// The app's own things that any page of docs/ may use.

import { createRuntime, type ToolCall } from "toolbay";
import { scriptedModel } from "toolbay/testing";
import * as shop from "./shop.js";

export const { findOrder, refund } = shop;
export const tools = [findOrder, refund];
export const runtime = createRuntime({ tools, store: "app.db" });
export const model = scriptedModel(() => "Done.");
export const [tenantId, userId, sessionId] = ["acme", "user-7", "chat-7"];

export const reviewerAgrees = async (call: ToolCall): Promise<boolean> => call.name === "refund";

export const mailer = {
  async send(_mail: unknown, _options: { idempotencyKey: string }): Promise<void> {},
};

let saved = "";
export const db = {
  async save(text: string): Promise<void> {
    saved = text;
  },
  load: async (): Promise<string> => saved,
};
