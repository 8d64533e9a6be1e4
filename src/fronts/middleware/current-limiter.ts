/**
 * A limiter that stays the same object while reloads replace the one behind it. A decision goes back
 * to the limiter that made it, which holds its slots.
 */
export function following<Limiter extends object>(current: () => Limiter): Limiter {
  const makers = new WeakMap<object, Limiter>();
  const call = (verb: PropertyKey, args: unknown[]): unknown => {
    const limiter = args.map((arg) => makers.get(arg as object)).find(Boolean) ?? current();
    const note = (result: unknown): unknown => {
      if (typeof result === 'object' && result !== null) makers.set(result, limiter);
      return result;
    };
    const result = Reflect.apply(Reflect.get(limiter, verb) as () => unknown, limiter, args);
    return result instanceof Promise ? result.then(note) : note(result);
  };
  return new Proxy(current(), {
    get(_, name) {
      const member: unknown = Reflect.get(current(), name);
      return typeof member === 'function' ? (...args: unknown[]) => call(name, args) : member;
    },
  });
}
