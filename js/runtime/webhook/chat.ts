// A notice as a chat message. What a model wrote must not mention anyone, make a link or forge a line.

import { cell, preview } from "../../shared/terminal.js";
import { clip } from "../../shared/text.js";
import type { Notice } from "../approval-types.js";

/** With the rest of a message, this stays under Discord's limit of 2,000. */
const TEXT_CHARS = 1700;

/** Plain text, a fact to a line. */
export function summary(notice: Notice): string {
  const { id, name, tenantId, userId, heldFor } = notice;
  const whose = `Call ${id}, tenant ${cell(tenantId)}${userId === undefined ? "" : `, user ${cell(userId)}`}`;
  if (notice.type === "tool_result") {
    const { status, decision } = notice;
    const by = decision?.by === undefined ? "" : ` by ${cell(decision.by)}`;
    const decided = decision ? `${decision.approved ? "approved" : "denied"}${by}` : "nobody decided it";
    return `${cell(name)} has ended: ${status} (${decided})\n${whose}`;
  }
  const gates = heldFor.map(({ gate, ...why }) => [gate, ...Object.values(why).map((it) => preview(it))].join(" "));
  return [
    `${cell(name)} is waiting for approval`,
    whose,
    ...(notice.trust === "untrusted" ? ["The session had read untrusted content."] : []),
    `Held for: ${gates.join(", ")}`,
    `Arguments: ${preview(notice.input, 800)}`,
  ].join("\n");
}

const slackEscaped = (text: string): string =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

export const CHAT_BODIES = {
  slack: ({ link }: { link?: string }, text: string) => ({
    // What a notification shows.
    text: slackEscaped(text.split("\n", 1).join()),
    blocks: [
      { type: "section", text: { type: "plain_text", text: clip(slackEscaped(text), TEXT_CHARS), emoji: false } },
      ...(link ? [{ type: "section", text: { type: "mrkdwn", text: `<${slackEscaped(link)}|Open in Toolbay>` } }] : []),
    ],
    unfurl_links: false,
    unfurl_media: false,
  }),
  discord: ({ link }: { link?: string }, text: string) => ({
    // A backtick can only be within a JSON string, where its escape means the same.
    content: ["```", clip(text.replaceAll("`", "\\u0060"), TEXT_CHARS), "```", ...(link ? [`<${link}>`] : [])].join(
      "\n",
    ),
    allowed_mentions: { parse: [] },
  }),
};
