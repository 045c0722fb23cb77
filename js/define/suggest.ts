// What to say of a key that doesn't exist. `toolbay/define` has no native code, so this is not the core's.

/** Other libraries' names for a key, which no spelling leads to. */
const SYNONYMS: Readonly<Record<string, readonly string[]>> = {
  arguments: ["input", "args", "params", "parameters"],
  input: ["edit", "arguments", "args", "parameters", "schema"],
  callId: ["id", "toolcallid", "tooluseid"],
  tenantId: ["orgid", "organizationid", "accountid", "teamid"],
  sessionId: ["threadid", "conversationid", "chatid"],
  execute: ["handler", "run", "func", "invoke"],
  system: ["instructions", "systemprompt"],
};
/** A key that shares no more of its letter pairs than this, as `tenantId` does with `callId`, is another word. */
const CHANCE = 1 / 3;

const plain = (key: string): string => key.toLowerCase().replace(/[^a-z0-9]/g, "");

function letterPairs(key: string): Set<string> {
  const text = ` ${plain(key).slice(0, 128)} `;
  return new Set(Array.from(text.slice(1), (letter, at) => text[at] + letter));
}

/** Names the nearest of the known keys if it is near, and then all of them. */
export function suggest(key: string, known: readonly string[]): string {
  if (known.length === 0) return "It takes none.";
  const wanted = letterPairs(key);
  const likeness = (other: string): number => {
    if (Object.hasOwn(SYNONYMS, other) && SYNONYMS[other]?.includes(plain(key))) return 1;
    const pairs = [...letterPairs(other)];
    return (2 * pairs.filter((pair) => wanted.has(pair)).length) / (wanted.size + pairs.length);
  };
  const nearest = known.reduce((best, other) => (likeness(other) > likeness(best) ? other : best));
  return `${likeness(nearest) > CHANCE ? `Did you mean ${nearest}? ` : ""}It takes ${known.join(", ")}.`;
}
