import { z } from 'zod';
import { ListedCustomers } from '../customers/listed-customers.ts';
import type { Directory } from '../policy/directory.ts';
import { changeSchema } from './allowances.ts';
import { joinIfMap, named, oneOrList, section, text } from './fields.ts';
import type { ReportProblem } from './problems.ts';

// No message repeats the value, which may be the key itself.
const keyHash = text(
  (written) => {
    const hex = /^sha-?256\s*:\s*([\da-f]{64})$/i.exec(written)?.[1];
    if (hex) return hex.toLowerCase();
    throw new RangeError(
      'must be sha256: and 64 hex digits, never the key itself: make one with weirgate key',
    );
  },
  { examples: ['sha256:'] },
);

const name = text(String, { type: ['string', 'integer'] });

const consumerSchema = section({
  keys: oneOrList(z.preprocess(joinIfMap, keyHash), { commas: true, mayBeEmpty: true }).describe(
    'The hashes of its API keys.',
  ),
  tenant: name.optional().describe('Whose quota it shares.'),
  plan: name.optional().describe("Default: its tenant's."),
  limits: named('limit', '{ client: { rate: 500/min } }', changeSchema)
    .optional()
    .describe('Its own numbers for limits that are by consumer.'),
});

export type WrittenConsumer = z.output<typeof consumerSchema>;

export const consumersSchema = named(
  'consumer',
  'consumers: { acme-ci: { keys: ["sha256:…"] } }',
  consumerSchema,
);

export function directoryOf(
  consumers: Record<string, WrittenConsumer>,
  report: ReportProblem,
): Directory {
  const directory = new ListedCustomers(consumers);
  for (const [consumer, { keys, tenant, plan }] of Object.entries(consumers)) {
    const shared = directory.planOf(tenant);
    if (plan !== undefined && shared !== undefined && shared !== plan.toLowerCase()) {
      report(
        ['consumers', consumer, 'plan'],
        `differs from ${shared}, the plan of another consumer of ${tenant}: a tenant has one plan`,
      );
    }
    keys.forEach((hash, i) => {
      const holder = directory.holderOf(hash)?.consumer;
      if (holder === consumer) return;
      report(['consumers', consumer, 'keys', i], `is also a key of ${holder}: make another`);
    });
  }
  return directory;
}
