// Reads the JSON of a call, and the costs in it. It is checked by hand, since a schema would take as long as the decision.

import { readCost } from '../../admission/settlement.ts';
import { isMapValue } from '../../config/fields.ts';
import type { Limit } from '../../core/limit.ts';
import { type Counted, numberOf } from '../../core/money.ts';
import { MAX_COUNT } from '../../core/rate.ts';
import { CallError } from './call-error.ts';

export const MAX_BODY_KIB = 64;

type Priced = Pick<Limit, 'name' | 'currency'>;

export type Body = Readonly<Record<string, unknown>>;

export function parseBody(bytes: Buffer | undefined, fields: readonly string[]): Body {
  if (bytes === undefined)
    throw new CallError('BODY_TOO_LARGE', `The body passes ${MAX_BODY_KIB} KiB.`);
  const body = parseJson(bytes.toString());
  if (!isMapValue(body)) throw new CallError('BAD_REQUEST', 'The body must be a JSON object.');
  for (const field in body)
    if (!fields.includes(field))
      throw new CallError(
        'UNKNOWN_FIELD',
        `is not a field of this call, which has ${fields.join(' and ')}.`,
        field,
      );
  return body;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/**
 * The tokens that `cost` gives each limit, or undefined where it gives none. One number is for all
 * of `usual`, and a map may name any of `all`.
 */
export function costsOf(
  cost: unknown,
  all: readonly Priced[],
  usual: readonly Priced[],
): (number | undefined)[] {
  // Null is refused below, since it is what JavaScript sends for NaN and Infinity.
  if (cost === undefined) return [];
  if (isMapValue(cost)) {
    for (const name in cost)
      if (!all.some((limit) => limit.name === name))
        throw new CallError(
          'UNKNOWN_LIMIT',
          'is not one of the limits of this decision.',
          `cost.${name}`,
        );
    return all.map((limit) =>
      Object.hasOwn(cost, limit.name)
        ? tokensOf(cost[limit.name], limit, `cost.${limit.name}`)
        : undefined,
    );
  }
  if (usual.some(({ currency }) => currency !== usual[0]?.currency))
    throw new CallError(
      'BAD_COST',
      'must be a map by limit, since these limits count different units.',
      'cost',
    );
  const tokens = tokensOf(cost, usual[0] ?? {}, 'cost');
  return all.map((limit) => (usual.includes(limit) ? tokens : undefined));
}

function tokensOf(cost: unknown, limit: Counted, field: string): number {
  const { currency } = limit;
  const most = numberOf(limit, MAX_COUNT);
  if (typeof cost === 'number' && cost >= 0 && cost <= most) {
    // Like a cost that a response states, money is rounded up to a millionth.
    if (currency) return readCost(cost, true) ?? 1;
    if (Number.isInteger(cost)) return Math.abs(cost);
  }
  const kind = currency ? `an amount of ${currency}, as a number` : 'a whole number';
  throw new CallError('BAD_COST', `must be ${kind} from 0 to ${most}.`, field);
}
