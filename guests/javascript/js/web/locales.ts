// With no `Intl`, QuickJS ignores a locale, a time zone or a currency, and gives other text than was asked for.

/** Makes methods throw if they are given an argument at this position or later. */
function refuse(prototype: object, names: string[], position: number): void {
  for (const name of names) {
    const plain = Reflect.get(prototype, name);
    Reflect.set(prototype, name, function (this: unknown, ...given: unknown[]) {
      if (given.length > position && given.slice(position).some((argument) => argument !== undefined)) {
        throw new RangeError(`${name} can't take a locale or options in the sandbox, which has no Intl.`);
      }
      return Reflect.apply(plain, this, given);
    });
  }
}

refuse(Date.prototype, ["toLocaleString", "toLocaleDateString", "toLocaleTimeString"], 0);
refuse(Number.prototype, ["toLocaleString"], 0);
// Libraries name a locale here only so that every machine sorts alike.
refuse(String.prototype, ["localeCompare"], 2);
