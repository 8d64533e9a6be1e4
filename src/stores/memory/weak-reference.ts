export interface Reference<Target> {
  deref(): Target | undefined;
}

/** A strong one where there is no WeakRef, as in workerd with an older compatibility date. */
export function weakly<Target extends object>(target: Target): Reference<Target> {
  return typeof WeakRef === 'undefined' ? { deref: () => target } : new WeakRef(target);
}
