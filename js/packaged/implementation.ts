// One placed tool's own copy of what its library exports: loaded once, and given the tool's options.

import type { Binding } from "../define/bind.js";
import { FACTORY, held, TOOL } from "../define/brand.js";
import { environmentError, isEnvironmentError } from "../define/environment.js";
import { messageOf } from "../define/errors.js";
import { refuseOverridden } from "../define/override.js";
import { frozen, isStandard } from "../define/placement.js";
import type { Tool, ToolFactory, ToolSpec } from "../define/types.js";
import { optionsWithDefaults } from "../native/index.js";
import { inputValidatorOf, type Validator, validatorOf } from "../schemas/validator.js";
import { jsonOf } from "../values/arguments.js";
import { loadImplementation, requireImplementation } from "./load.js";

export interface Loaded extends ToolSpec {
  readonly validateInput: Validator | undefined;
  readonly validateOutput: Validator | undefined;
}

export class LazyImplementation {
  readonly #tool: ToolSpec;
  readonly #binding: Binding;
  #loaded: Loaded | undefined;
  #loading: Promise<Loaded> | undefined;

  constructor(tool: ToolSpec, binding: Binding) {
    this.#tool = tool;
    this.#binding = binding;
  }

  get loaded(): Loaded | undefined {
    return this.#loaded;
  }

  /** Works with the implementation: at once if it has been loaded. A load that failed is tried again next time. */
  use<Result>(work: (loaded: Loaded) => Result | Promise<Result>, failed?: (error: unknown) => Result) {
    if (this.#loaded) return work(this.#loaded);
    this.#loading ??= loadImplementation(this.#binding.implementation, this.#binding.from)
      .then((entry) => this.#adopt(entry))
      .catch((error: unknown) => {
        throw isEnvironmentError(error) ? error : environmentError("placement", messageOf(error), error);
      })
      .finally(() => {
        this.#loading = undefined;
      });
    return this.#loading.then(work, failed);
  }

  /**
   * Bad options should throw when a tool is registered, and only the library can say that they are bad. So it is
   * loaded at once if they fail the exported schema, or if the core needs them `parsed`, as it does for a component.
   */
  checkOptions(parsed: boolean): object {
    const { options } = this.#tool;
    if (!parsed && fits(options, this.#binding.optionsSchema)) return options;
    let entry: Tool | ToolFactory;
    try {
      entry = requireImplementation(this.#binding.implementation, this.#binding.from);
    } catch (error) {
      if (parsed) throw error;
      // The first call loads it the ordinary way, and reports what is wrong.
      return options;
    }
    return this.#adopt(entry).options;
  }

  #adopt(entry: Tool | ToolFactory): Loaded {
    const { name, options, needsApproval } = this.#tool;
    const placed = held(entry, FACTORY) ? (entry as (options: object) => Tool)(options) : entry;
    const own = held<ToolSpec>(placed, TOOL) as ToolSpec;
    refuseOverridden(own, "packaged");
    if (own.needsApproval !== false && needsApproval === false) {
      throw environmentError(
        "placement",
        `Tool "${name}" needs approval by its implementation's rules, but its metadata doesn't say so. ` +
          "Run toolbay build in the library again, or add needsApproval: true to the metadata.",
      );
    }
    const validateInput = own.input && isStandard(own.input) ? inputValidatorOf(own.input) : undefined;
    const validateOutput = own.output && isStandard(own.output) ? validatorOf(own.output) : undefined;
    this.#loaded ??= { ...own, options: withDefaults(own.options, own.optionsSchema), validateInput, validateOutput };
    return this.#loaded;
  }
}

function withDefaults(options: object, schema: object | undefined): object {
  return schema ? frozen(optionsWithDefaults(schema, jsonOf(options) ?? "{}", "options")) : options;
}

function fits(options: object, schema: object | undefined): boolean {
  try {
    withDefaults(options, schema);
    return true;
  } catch {
    return false;
  }
}
