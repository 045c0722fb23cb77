import { COMPONENT } from "../define/brand.js";
import { type ComponentImplementation, type ComponentSource, component } from "../define/component.js";
import { checkDefinition, definedFields } from "../define/fields.js";
import { checkOptions, passedOn } from "../define/option-rules.js";
import { factoryOf } from "../define/tool.js";
import type { Fields, ToolFactory } from "../define/types.js";
import { wire } from "../native/index.js";
import { Bridge } from "../runtime/bridge/bridge.js";
import { wholeMs } from "../runtime/options.js";
import { locate } from "../runtime/register.js";
import type { Limits } from "../runtime/types.js";

const POLICY = [
  "description",
  "annotations",
  "needsApproval",
  "resultTrust",
  "parallel",
  "timeoutMs",
  "results",
  "retry",
  "concurrency",
] as const;
export const LOAD_LIMITS = passedOn("componentBytes", "compileMs", "memoryBytes");

type Policy = (typeof POLICY)[number];

/** What the app says of a component's tool. It wins over what the component says of itself. */
export interface LoadComponentOptions extends Pick<Fields<string, object, undefined, object>, Policy> {
  readonly name?: string;
  /** The checksum of a component that is downloaded. */
  readonly sha256?: string;
  /** For compiling and describing it now. Its calls keep to the limits of their runtime. */
  readonly limits?: Pick<Limits, "componentBytes" | "compileMs" | "memoryBytes">;
}

/** Makes a factory of a component that describes itself, so that its name and schemas needn't be repeated. */
export async function loadComponent(
  source: ComponentSource,
  options: LoadComponentOptions = {},
): Promise<ToolFactory<string, unknown, Record<string, unknown>>> {
  checkOptions("loadComponent", options, passedOn("name", ...POLICY, "sha256", "limits"), "invalid_definition");
  const { sha256, limits = {}, ...overrides } = options;
  checkOptions("loadComponent: limits", limits, LOAD_LIMITS, "invalid_definition");
  const implementation = component(source, sha256 === undefined ? {} : { sha256 });
  const described = await inspectComponent<Record<string, unknown>>(implementation, "describe", limits);
  // A stranger's component may describe its tool, but not set the app's policy for it.
  const own = ["name", "description", "input", "output", "options", "annotations"].map((key) => [
    key,
    described[key] ?? undefined,
  ]);
  const definition = checkDefinition("tool", {
    ...Object.fromEntries(own),
    ...definedFields(overrides),
    implementation,
  });
  // A `retry` that rests on the component's own annotations fails once its grants overrule them.
  return factoryOf({ ...definition, vouched: { ...definition.vouched, annotations: options.annotations } }) as never;
}

/** Compiles a component and asks about it. `inspect` also says what it imports and would need. */
export function inspectComponent<Answer>(
  implementation: ComponentImplementation,
  depth: "describe" | "inspect",
  limits: Limits = {},
): Promise<Answer> {
  const { source, bytes } = locate(implementation[COMPONENT]);
  const bridge = new Bridge({ limits: wholeMs(limits) });
  const { describe } = bridge.native.wasm;
  return bridge.operate((token) => describe(bridge.runtimeId, token, wire(source), bytes, depth === "inspect"));
}
