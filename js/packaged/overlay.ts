/** A context with some members replaced. The rest may be getters that need their own `this`, so a copy won't do. */
export function overlay<Context extends object>(context: Context, own: object): Context {
  return new Proxy({ ...context, ...own } as Context, {
    get: (copy, key) => Reflect.get(key in copy ? copy : context, key),
    has: (copy, key) => key in copy || key in context,
  });
}
