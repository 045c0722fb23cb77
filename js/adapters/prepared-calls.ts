import type { FrameworkCall } from "../runtime/internals.js";
import { fingerprint } from "./pauses.js";

/**
 * Keeps a call between a framework's `needsApproval` and its `execute`, so that hooks are asked once. `scope` is an
 * object that the framework passes to both. An item that is never taken is garbage-collected with it.
 */
export class PreparedCalls<Item> {
  private readonly scopes = new WeakMap<object, Map<string, Item[]>>();

  put(scope: object, call: FrameworkCall, item: Item): void {
    const items = this.scopes.get(scope) ?? new Map<string, Item[]>();
    const key = fingerprint(call);
    const queue = items.get(key) ?? [];
    queue.push(item);
    this.scopes.set(scope, items.set(key, queue));
  }

  take(scope: object, call: FrameworkCall): Item | undefined {
    const items = this.scopes.get(scope);
    if (!items?.size) return undefined;
    const key = fingerprint(call);
    const item = items.get(key)?.shift();
    if (!items.get(key)?.length) items.delete(key);
    return item;
  }
}
