/** Whether a model's call id may be used again, as `call_0` or `functions.refund:0` does. Providers' unique ids are long and random. */
export function mayRepeat(callId: string): boolean {
  return callId.length < 20 || /[:_.-]\d{1,6}$/.test(callId);
}
