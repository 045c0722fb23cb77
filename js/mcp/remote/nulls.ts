// Many servers write `null` for a field that isn't set. The SDKs would refuse the whole result, though the tool has run.

import { isObject } from "../../define/fields.js";

interface Transport {
  onmessage?: ((message: unknown, ...rest: unknown[]) => void) | undefined;
}

const wrappers = new WeakSet<object>();

/** Has the transport drop such fields from each tool's result, before its client checks that. */
export function dropNullFields(transport: Transport | undefined): void {
  const deliver = transport?.onmessage;
  if (!deliver || wrappers.has(deliver)) return;
  transport.onmessage = (message, ...rest) => {
    const result = isObject(message) ? message.result : undefined;
    const isToolResult = isObject(result) && ("content" in result || "structuredContent" in result);
    deliver.call(
      transport,
      isToolResult && !isPlainText(result) ? { ...(message as object), result: resultWithoutNulls(result) } : message,
      ...rest,
    );
  };
  wrappers.add(transport.onmessage);
}

/** Most results are, and need no copy. */
function isPlainText(result: Record<string, unknown>): boolean {
  const isText = (block: unknown): boolean =>
    isObject(block) && typeof block.text === "string" && Object.keys(block).length === 2;
  return Array.isArray(result.content) && result.content.every(isText) && !Object.values(result).includes(null);
}

function resultWithoutNulls({ content, ...fields }: Record<string, unknown>): object {
  const blocks = Array.isArray(content) ? content.filter((block) => block !== null).map(blockWithoutNulls) : content;
  return { ...withoutNulls(fields), content: blocks ?? [] };
}

function blockWithoutNulls(block: unknown): unknown {
  if (!isObject(block)) return block;
  const fields = withoutNulls(block);
  for (const key of ["annotations", "resource"]) if (isObject(fields[key])) fields[key] = withoutNulls(fields[key]);
  // Go leaves out an empty string.
  return fields.type === "text" ? { text: "", ...fields } : fields;
}

function withoutNulls(fields: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== null));
}
