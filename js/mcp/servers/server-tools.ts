// One server's tools: those that it lists, that the policy allows, and whose definitions are as they were pinned.

import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../define/errors.js";
import type { Tool } from "../../define/types.js";
import type { Run } from "../../environments/imported-tools.js";
import { createLock } from "../../shared/lock.js";
import { oneLine } from "../../shared/terminal.js";
import { waitAtMost } from "../../shared/timers.js";
import { warn } from "../../shared/warn.js";
import { type McpToolListing, namer, plainName } from "../remote/listing.js";
import { define, type McpToolsOptions, usable } from "../remote/tools.js";
import { callUpstream, type Target } from "./call.js";
import type { Entry } from "./config/entry.js";
import type { ListedServer } from "./config/index.js";
import type { Policy, ToolNames } from "./config/policy.js";
import { Upstream, type UpstreamHooks } from "./connection/upstream.js";
import { definitionOf, describeChange, type McpToolChange, type McpToolDefinition } from "./definition.js";
import type { Pin, Pins } from "./pins.js";

/** `onChange` may ask a person. Calls to the server's other tools wait no longer than this for the answer. */
const ANSWER_MS = 1000;

/** What the servers of one config file share. */
export interface Shared {
  readonly policy: Policy;
  readonly pins: Pins;
  readonly toolOptions: McpToolsOptions & { readonly parallel?: boolean | undefined };
  readonly onChange: ((change: McpToolChange) => unknown) | undefined;
  /** Only tells `onChange` of each difference, with no first pin and no warning. */
  readonly isReview: boolean | undefined;
  /** Called when a server's tools may have changed. */
  onUpdate(): void;
}

interface Listed {
  readonly name: string;
  readonly names: ToolNames;
  readonly listing: McpToolListing;
  readonly definition: McpToolDefinition;
  /** Set once it is accepted. `null` if it can't be used. */
  tool?: Tool | null;
  /** `onChange`'s answer, which is asked for once. */
  answer?: Promise<void>;
}

export class ServerTools {
  readonly name: string;
  readonly prefix: string;
  readonly upstream: Upstream;
  /** By their names before any override. */
  tools: ReadonlyMap<string, Tool> = new Map();
  readonly #shared: Shared;
  readonly #lock = createLock();
  /** By the names that the server gives them. Absent until it has been up. */
  #listed: Map<string, Listed> | undefined;
  /** The name that each tool was first pinned under. */
  readonly #names = new Map<string, string>();

  constructor({ name, prefix }: ListedServer, entry: Entry, headers: UpstreamHooks["headers"], shared: Shared) {
    this.name = name;
    this.prefix = prefix;
    this.#shared = shared;
    this.upstream = new Upstream(entry, {
      headers,
      onListed: (tools) => this.#take(tools),
      onDown: (reason) => warnOfServer(name, `is down. ${reason}`),
    });
  }

  /** Every tool that it lists or has pinned, offered or not. Absent until it has been up. */
  get knownNames(): ToolNames[] | undefined {
    const listed = this.#listed;
    if (!listed) return undefined;
    const gone = [...(this.#shared.pins.of(this.name)?.keys() ?? [])].filter((own) => !listed.has(own));
    return [...[...listed.values()].map(({ names }) => names), ...gone.map((own) => this.#namesOf(own))];
  }

  /** A name that clashes or is too long gets a suffix, and the tool must stay under the patterns that were meant for it. */
  #namesOf(own: string, name = plainName(this.prefix, own)): ToolNames {
    return [name, ...new Set([plainName(this.prefix, own), `${this.name}_${own}`])];
  }

  /** Makes the pins exactly the last listing, which forgets the tools that have gone. Gives how many there are. */
  pinAll(): number {
    const pinned = new Map(this.#allowed().map(pinOf));
    this.#shared.pins.set(this.name, pinned);
    return pinned.size;
  }

  /** Works out which tools are offered, after a change of the listing or of the pins. */
  update(): Promise<void> {
    return this.#lock(async () => {
      const { policy, toolOptions, onUpdate } = this.#shared;
      const tools = new Map<string, Tool>();
      for (const listed of this.#allowed().filter((each) => this.#isPinned(each))) {
        const { name, listing } = listed;
        if (listed.tool === undefined) {
          const make = (): Tool =>
            policy.govern(define(listing, name, toolOptions, this.#handler(listed)), listed.names);
          listed.tool = (await usable(name, make)) ?? null;
        }
        if (listed.tool) tools.set(name, listed.tool);
      }
      this.tools = tools;
      onUpdate();
    });
  }

  async #take(listings: readonly McpToolListing[]): Promise<void> {
    const earlier = this.#listed;
    for (const [own, { name }] of this.#shared.pins.of(this.name) ?? []) {
      if (!this.#names.has(own)) this.#names.set(own, name);
    }
    const nameOf = namer(this.prefix, listings, this.#names);
    this.#listed = new Map(
      listings.map((listing) => {
        const name = nameOf(listing.name);
        const fresh: Listed = {
          name,
          names: this.#namesOf(listing.name, name),
          listing,
          definition: definitionOf(listing),
        };
        const old = earlier?.get(listing.name);
        const isSame = old?.name === fresh.name && isDeepStrictEqual(old.definition, fresh.definition);
        return [listing.name, isSame ? old : fresh];
      }),
    );
    if (this.#shared.pins.of(this.name) === null && !this.#shared.isReview) this.#pin(this.#allowed());
    const unpinned = this.#allowed().filter((listed) => !this.#isPinned(listed));
    const answers = Promise.all(unpinned.map((listed) => (listed.answer ??= this.#ask(listed))));
    if (unpinned.length > 0) await (earlier ? waitAtMost(ANSWER_MS, answers) : answers);
    await this.update();
    if (unpinned.length > 0) void answers.then(() => this.update());
  }

  #allowed(): Listed[] {
    return [...(this.#listed?.values() ?? [])].filter(({ names }) => !this.#shared.policy.denies(names));
  }

  #isPinned({ listing, definition }: Listed): boolean {
    return isDeepStrictEqual(this.#pinnedDefinition(listing), definition);
  }

  #pinnedDefinition(listing: McpToolListing): McpToolDefinition | undefined {
    const pin = this.#shared.pins.of(this.name)?.get(listing.name);
    if (!pin) return undefined;
    const { name: _, ...definition } = pin;
    return definition;
  }

  #pin(accepted: readonly Listed[]): void {
    const { pins } = this.#shared;
    try {
      pins.set(this.name, new Map([...(pins.of(this.name) ?? []), ...accepted.map(pinOf)]));
    } catch (error) {
      warn("TOOLBAY_MCP_PIN", oneLine(`The new pins won't survive a restart. ${messageOf(error)}`));
    }
  }

  async #ask(listed: Listed): Promise<void> {
    const { name, listing, definition } = listed;
    const before = this.#pinnedDefinition(listing);
    const kind = before ? "changed" : "added";
    const change: McpToolChange = { server: this.name, name, kind, before, after: definition };
    let advice = "Accept it with `toolbay mcp lock`, or in onChange.";
    try {
      if ((await this.#shared.onChange?.(structuredClone(change))) === true) {
        if (this.#listed?.get(listing.name) === listed && !this.upstream.isClosed) this.#pin([listed]);
        return;
      }
    } catch (error) {
      advice = `onChange threw: ${messageOf(error)}`;
    }
    if (this.#shared.isReview) return;
    const what = `${before ? "has changed" : "is new"}, so it is withheld. ${describeChange(change).join("; ")}.`;
    warn("TOOLBAY_MCP_PIN", oneLine(`The MCP tool ${JSON.stringify(name)} ${what} ${advice}`));
  }

  #handler(listed: Listed): Run {
    const { listing, definition } = listed;
    const target: Target = {
      server: this.name,
      upstream: this.upstream,
      listing,
      status: () => {
        const now = this.#listed?.get(listing.name);
        if (!now) return "removed";
        return now === listed || isDeepStrictEqual(now.definition, definition) ? "same" : "changed";
      },
    };
    return (input, context) => callUpstream(target, input, context);
  }
}

const pinOf = ({ name, listing, definition }: Listed): [string, Pin] => [listing.name, { name, ...definition }];

export function warnOfServer(name: string, problem: string): void {
  warn("TOOLBAY_MCP_SERVER", oneLine(`The MCP server ${JSON.stringify(name)} ${problem}`));
}
