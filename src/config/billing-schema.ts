// The settings by which an API is sold: `overage`, `notifyAt` and `webhooks`.

import type { z } from 'zod';
import type { BillingReader } from '../algorithms/allowances.ts';
import { billingOf, CREDITS, type Overage } from '../algorithms/billing.ts';
import { fixedWindow } from '../algorithms/fixed-window.ts';
import { isOverageName, readUsageName } from '../algorithms/usage-names.ts';
import { UNLIMITED } from '../core/limit.ts';
import { formatMoney, parseMoney } from '../core/money.ts';
import { countOfMoney, MAX_COUNT } from '../core/rate.ts';
import { readCount, readWholeNumber } from '../core/values.ts';
import { currencyOf } from '../customers/billing/units.ts';
import type { Webhook } from '../customers/events/event.ts';
import type { KeyPart } from '../policy/keys.ts';
import { customerKindOf, limitsOf, type Rule } from '../policy/rule.ts';
import type { Config } from './config.ts';
import { httpUrl, MONEY_SCHEMA, oneOrList, scalar, section, text } from './fields.ts';
import type { ReportProblem } from './problems.ts';

// Standard Webhooks asks for 24 to 64 random bytes.
const LEAST_SECRET_BYTES = 24;

type WrittenOverage = number | string;

/** Money stays text, as customers' own numbers are stored and shown as they are read here. */
export const overageSchema = scalar(
  { anyOf: [{ type: 'integer', minimum: 0 }, { enum: [UNLIMITED, CREDITS] }, MONEY_SCHEMA] },
  (value): WrittenOverage => {
    const word = String(value).trim().toLowerCase();
    if (word === UNLIMITED || word === CREDITS) return word;
    const money = parseMoney(String(value));
    if (money) return formatMoney(countOfMoney(money, 0), money.currency);
    try {
      return readWholeNumber(value, 0, MAX_COUNT);
    } catch {
      throw new RangeError(
        'must be unlimited, credits, or a whole number of further tokens, or money such as $20',
      );
    }
  },
);

const percentage = text(
  (written) => {
    const percent = Number(/^(\d{1,3}(?:\.\d{1,2})?)\s*%$/.exec(written)?.[1]);
    if (percent > 0 && percent <= 100) return percent;
    throw new RangeError('must be a percentage above 0% and up to 100%, such as 80%');
  },
  { examples: ['80%'] },
);

export const notifyAtSchema = oneOrList(percentage, { commas: true, mayBeEmpty: true }).transform(
  (all) => [...new Set(all)].sort((a, b) => a - b),
);

interface Written {
  readonly by?: readonly KeyPart[] | undefined;
  readonly overage?: WrittenOverage | undefined;
  readonly notifyAt?: readonly number[] | undefined;
}

export function billingReader(
  name: string,
  { by, overage: usual, notifyAt }: Written,
): BillingReader {
  const kind = customerKindOf(by);
  return (settings, numbers) => {
    const written = numbers.overage ?? usual ?? 0;
    let overage: Overage;
    try {
      const isWord = written === UNLIMITED || written === CREDITS;
      overage = isWord ? written : readCount(written, 0, settings.rate);
    } catch (error) {
      return [{ key: 'overage', message: (error as Error).message }];
    }
    const key = overage ? 'overage' : notifyAt?.length && 'notifyAt';
    if (!key) return undefined;
    if (settings.algorithm !== fixedWindow)
      return [{ key, message: 'needs algorithm: fixed-window' }];
    if (kind === undefined)
      return [{ key, message: 'needs by: tenant or by: consumer, with nothing beside it' }];
    if ((settings.sync ?? 'exact') !== 'exact')
      return [{ key, message: 'needs sync: exact, as only Redis can tell when a count is spent' }];
    return billingOf(name, settings, kind, { overage, notifyAt });
  };
}

// The message does not repeat the secret.
const secret = text((written) => {
  const encoded = written.replace(/^whsec_/, '');
  const key = Buffer.from(encoded, 'base64');
  // Receivers' libraries decode a secret as base64, and Node would skip what is not.
  if (key.length >= LEAST_SECRET_BYTES && key.toString('base64') === encoded) return key;
  throw new RangeError(
    `must be at least ${LEAST_SECRET_BYTES} bytes in base64, with or without whsec_ before it: make one with openssl rand -base64 32`,
  );
});

export const webhooksSchema: z.ZodType<Webhook[]> = oneOrList(
  section({
    url: httpUrl.describe('Where each event is posted.'),
    secret: oneOrList(secret).describe('What signs it. Give two while you change it.'),
  }).transform(({ url, secret }) => ({ url: url.href, secrets: secret })),
  { mayBeEmpty: true },
).refine((all) => new Set(all.map(({ url }) => url)).size === all.length, 'has one URL twice');

/** Overage, credits and events are records, which a middleware and a fleet without a database cannot keep. */
export function checkBilling(
  config: Config,
  noDatabase: string | undefined,
  report: ReportProblem,
): void {
  if (noDatabase && config.webhooks.length > 0) report(['webhooks'], noDatabase);
  const currency = currencyOf(config.rules);
  for (const rule of config.rules) {
    const path = ['limits', rule.limit.name];
    if (readUsageName(rule.limit.name).of !== rule.limit.name)
      report(path, "ends like the name of a quota's overage, or of money spent: choose another");
    if ((rule.limit.currency ?? currency) !== currency)
      report(
        [...path, 'rate'],
        `is not in ${currency}, as an earlier limit is: all share the one currency of prices`,
      );
    if (noDatabase) refuseBilling(rule, noDatabase, report);
  }
}

/** Reports those of a limit's settings that need usage to be recorded. */
export function refuseBilling(rule: Rule, message: string, report: ReportProblem): void {
  const path = ['limits', rule.limit.name];
  if (rule.limit.billing?.notifyAt.length) report([...path, 'notifyAt'], message);
  if (limitsOf([rule]).some(({ name }) => isOverageName(name)))
    report([...path, 'overage'], message);
}
