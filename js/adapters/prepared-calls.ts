import type { FrameworkCall } from "../runtime/internals.js";
import { fingerprint } from "./pauses.js";

/**
 * Carries what a framework's "does it need approval?" found out over to its "run it", so that hooks are asked once.
 * `scope` is an object that the framework hands to both, and what is never collected goes when that does.
 */
export class Handover<Item> {
  private readonly scopes = new WeakMap<object, Map<string, Item[]>>();

  leave(scope: object, call: FrameworkCall, item: Item): void {
    const items = this.scopes.get(scope) ?? new Map<string, Item[]>();
    const key = fingerprint(call);
    const queue = items.get(key) ?? [];
    queue.push(item);
    this.scopes.set(scope, items.set(key, queue));
  }

  collect(scope: object, call: FrameworkCall): Item | undefined {
    const items = this.scopes.get(scope);
    if (!items?.size) return undefined;
    const key = fingerprint(call);
    const item = items.get(key)?.shift();
    if (!items.get(key)?.length) items.delete(key);
    return item;
  }
}
