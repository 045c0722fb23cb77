// Stands in for `js/native/addon.ts`, with a copy of the one rule of the core's that the runner needs.

const ENVELOPES: Readonly<Record<string, readonly string[]>> = {
  ok: ["value"],
  error: ["error"],
  timeout: [],
  cancelled: [],
  unknown: ["message"],
};

function isEnvelope(status: string, otherKeys: readonly string[]): boolean {
  const keys = Object.hasOwn(ENVELOPES, status) ? ENVELOPES[status] : undefined;
  return keys?.length === otherKeys.length && keys[0] === otherKeys[0];
}

export function loadAddon(): object {
  return { calls: { isEnvelope } };
}
