// Searches a schema of Zod 4 or Zod 3 for kinds of part.

/** Whether it has a part whose type or check is one of `kinds`. A coercion counts as the kind "coerce". */
export function holds(part: unknown, kinds: Set<unknown>, seen = new Set<unknown>()): boolean {
  if (typeof part !== "object" || part === null || seen.has(part)) return false;
  seen.add(part);
  const { _zod, _def } = part as { _zod?: { def?: Record<string, unknown> }; _def?: Record<string, unknown> };
  const def = _zod?.def ?? _def;
  if (def && [def.type, def.check, def.typeName, def.coerce && "coerce"].some((kind) => kinds.has(kind))) return true;
  // Zod 3 keeps a string's formats and rewrites among its plain checks.
  if (kinds.has("string_format") && def?.typeName === "ZodString" && (def.checks as unknown[]).length > 0) return true;
  const shape = typeof def?.shape === "function" ? def.shape() : def?.shape;
  return [shape, ...Object.values(def ?? part)].some((inner) => holds(inner, kinds, seen));
}
