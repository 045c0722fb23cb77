// Governs someone else's tool. This only records what the app says: the core decides what that comes to.

import { branded, FACTORY, held, TOOL } from "./brand.js";
import type { ResultHook } from "./call.js";
import type { CallerContext } from "./context.js";
import { declaredKeys } from "./declared-keys.js";
import { badDefinition } from "./errors.js";
import { checkMayRepeat, checkRules, isObject, oneOf, type Unplaced } from "./fields.js";
import { suggest } from "./suggest.js";
import type { DefinedFactory } from "./tool.js";
import type { Fields, OverrideSpec, Tool, ToolFactory, ToolSpec } from "./types.js";

type Awaitable<T> = T | PromiseLike<T>;
type KeyOf<Input> = unknown extends Input ? string : Input extends unknown ? keyof Input & string : never;
type ValueAt<Input, Key> = unknown extends Input
  ? Json
  : Input extends unknown
    ? Key extends keyof Input
      ? Input[Key]
      : never
    : never;
/** Not `unknown`, which would leave a function's parameter with no type. */
type Json = string | number | boolean | null | object;
type FixedValue<Value> = Value | undefined | ((context: CallerContext<object>) => Awaitable<Value | undefined>);
type Without<Input, Keys> = [Keys] extends [never]
  ? Input
  : unknown extends Input
    ? Input
    : { [Key in keyof Input as Key extends Keys ? never : Key]: Input[Key] };

/** What `override` may change. What is left out stays as it is. */
export interface Overrides<Name extends string = string, Input = unknown, Keys extends string = never>
  extends Pick<
    Fields<Name, undefined, undefined, undefined>,
    "description" | "annotations" | "resultTrust" | "parallel" | "timeoutMs" | "results" | "retry" | "concurrency"
  > {
  readonly name?: Name | undefined;
  /** Adds to the tool's own gate. Only `false` waives that. */
  readonly needsApproval?: boolean | ((input: Input, context: CallerContext<object>) => Awaitable<boolean>) | undefined;
  /** Another name for `needsApproval`. */
  readonly requiresApproval?: this["needsApproval"];
  /** Arguments that the app supplies, as values or functions of the caller. The model is neither told of them nor may send them. */
  readonly fixed?:
    | {
        readonly [Key in Keys]: Key extends KeyOf<Input>
          ? FixedValue<unknown extends ValueAt<Input, Key> ? Json : ValueAt<Input, Key>>
          : never;
      }
    | undefined;
  /** Sees what the tool gives, before the runtime's hook does. */
  readonly onToolResult?: ResultHook | undefined;
}

/** A new tool, or a new factory: the given one, with what the app says in place of what it says of itself. */
export function override<
  OwnName extends string,
  Value,
  Options,
  Input,
  const Name extends string = OwnName,
  Keys extends string = never,
>(
  factory: ToolFactory<OwnName, Value, Options, Input>,
  overrides: Overrides<Name, Input, Keys>,
): ToolFactory<NoInfer<Name>, Value, Options, Without<Input, Keys>>;
export function override<
  OwnName extends string,
  Value,
  Input,
  const Name extends string = OwnName,
  Keys extends string = never,
>(
  tool: Tool<OwnName, Value, Input>,
  overrides: Overrides<Name, Input, Keys>,
): Tool<NoInfer<Name>, Value, Without<Input, Keys>>;
export function override(entry: unknown, overrides: unknown): Tool | ToolFactory {
  const factory = held<DefinedFactory>(entry, FACTORY);
  const own = factory?.definition ?? held<ToolSpec>(entry, TOOL);
  if (!own) throw badDefinition(undefined, "override", "pass it a tool or a factory, and then the changes.");
  const changed = check(own, overrides);
  const { name, description } = changed;
  const apply = (placed: unknown): Tool =>
    branded({ name, description }, TOOL, { ...(placed as Tool)[TOOL], ...changed });
  if (!factory) return apply(entry);
  const spec: DefinedFactory = { name, definition: { ...factory.definition, ...changed } };
  return branded((placement?: object) => apply((entry as ToolFactory)(placement)), FACTORY, spec);
}

type Changed = Pick<ToolSpec, "name" | "description" | "ownName" | "overrides">;

function check(own: Omit<Unplaced, "options">, given: unknown): Changed {
  if (!isObject(given))
    throw badDefinition(own.name, "override", "pass an object of changes, as in { needsApproval: true }.");
  const { name = own.name, description = own.description, ...rest } = given as Overrides;
  checkRules("override", name, given);
  const added: OverrideSpec = {
    ...rest,
    needsApproval: given[oneOf({ ...given, name }, "needsApproval", "requiresApproval") ?? "needsApproval"] as never,
    fixed: rest.fixed && { ...rest.fixed },
  };
  const earlier = own.overrides ?? [];
  if (added.retry) {
    const said = [own, ...earlier, added].flatMap(({ annotations = {} }) => Object.entries(annotations));
    checkMayRepeat(name, Object.fromEntries(said.filter(([, value]) => value !== undefined)));
  }
  if (added.fixed) checkFixed(name, own, Object.keys(added.fixed));
  return { name, description, ownName: own.ownName ?? own.name, overrides: [...earlier, added] };
}

/** Where the keys can't be told here, the core checks them when the tool is registered. */
function checkFixed(name: string, { input, overrides = [] }: Omit<Unplaced, "options">, keys: readonly string[]): void {
  const taken = overrides.flatMap(({ fixed = {} }) => Object.keys(fixed));
  const known = (input ? declaredKeys(input, { orStrict: true }) : [])?.filter((key) => !taken.includes(key));
  for (const key of keys) {
    if (taken.includes(key)) throw badDefinition(name, `fixed.${key}`, "an earlier override has fixed it already.");
    if (known && !known.includes(key))
      throw badDefinition(name, `fixed.${key}`, `the tool's input has no such key. ${suggest(key, known)}`);
  }
}

/** An override is the policy of a runtime, which anything else would drop without a word. */
export function refuseOverridden({ name, overrides }: Pick<ToolSpec, "name" | "overrides">, what: string): void {
  if (!overrides) return;
  const advice = "Use the tool itself here, and override it where it is given to a runtime.";
  throw badDefinition(name, "override", `an overridden tool can't be ${what}. ${advice}`);
}
