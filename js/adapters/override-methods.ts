/** The same object, of the same class, with some of its methods replaced. */
export function overrideMethods<Target extends object>(given: Target, methods: object): Target {
  // A proxy of the object itself could replace nothing, if that were frozen.
  return new Proxy(Object.create(given), {
    get(_, key) {
      const member: unknown = Reflect.get(Object.hasOwn(methods, key) ? methods : given, key);
      // A method that reads a private field must be called on the object itself.
      return typeof member === "function" && key !== "constructor" ? member.bind(given) : member;
    },
    set: (_, key, value) => Reflect.set(given, key, value),
  });
}
