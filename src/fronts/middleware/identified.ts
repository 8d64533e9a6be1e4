import { isMap } from '../../limiter/charges.ts';
import { readPlan } from '../../limiter/plans.ts';
import type { Identity } from '../../policy/directory.ts';
import { textOf } from './key-values.ts';

/** Reads what the option `identify` gave. Undefined for a caller of whom it says nothing. */
export function readIdentified(given: unknown, refusesUnknown: boolean): Identity | undefined {
  if (given === undefined || given === null || given === false) return undefined;
  if (!isMap(given))
    throw new TypeError('identify must give { consumer, tenant, plan }, or nothing for a stranger');
  for (const key in given) {
    if (key !== 'consumer' && key !== 'tenant' && key !== 'plan')
      throw new TypeError(`identify gave "${key}", which is not one of consumer, tenant, plan`);
  }
  const consumer = textOf(given.consumer) || undefined;
  const tenant = textOf(given.tenant) || undefined;
  const plan = readPlan(given.plan);
  // A plan alone, such as a default for everybody, does not make a caller known.
  const saysSomething = consumer ?? tenant ?? (refusesUnknown ? undefined : plan);
  return saysSomething === undefined ? undefined : { consumer, tenant, plan };
}
