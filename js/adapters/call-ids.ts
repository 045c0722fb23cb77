import { native } from "../native/index.js";

/**
 * Whether a model's call id may be used again, as `call_0` or `functions.refund:0` does. An adapter can afford to doubt
 * more ids than the core does, and providers' unique ones are long and random.
 */
export function mayRepeat(callId: string, tool: string): boolean {
  return callId.length < 20 || /[:_.-]\d{1,6}$/.test(callId) || native().framework.idMayRepeat(callId, tool);
}
