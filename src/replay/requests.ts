import { costTo } from '../limiter/charges.ts';
import { clientAddress, NOWHERE } from '../policy/address.ts';
import { type Directory, type Identified, identify } from '../policy/credentials.ts';
import { hasTooManyKeys } from '../policy/key-count.ts';
import { chargesFor, chargesForGuess, exemptionFor, type Policy } from '../policy/policy.ts';
import { AMBIGUOUS } from '../policy/presented.ts';
import { PolicyRequest } from '../policy/request.ts';
import type { ChargeOnTerms } from '../policy/terms.ts';
import type { Entry } from './input/entry.ts';

export interface Priced {
  readonly request: PolicyRequest;
  readonly charges: ChargeOnTerms[];
  /** Whether it gets a 400 even if its limits have room. */
  readonly isMalformed: boolean;
}

/** Turns logged requests into what a policy sees and charges. */
export class Pricer {
  private readonly policy: Policy;
  private readonly directory: Directory;
  /** Where a limit settles, a log's one cost is that limit's, and the others count requests. */
  private readonly settles: boolean;

  constructor(policy: Policy) {
    this.policy = policy;
    // A logged token has expired, and its keys are not fetched.
    this.directory = { ...policy.directory, tokens: undefined };
    this.settles = policy.rules.some(({ terms }) => terms?.settle);
  }

  price(entry: Entry): Priced {
    const { policy } = this;
    const { method, target, host, headers, peer = NOWHERE, forwardedFor, extras } = entry;
    const address = forwardedFor ? clientAddress(peer, forwardedFor, policy.trustedProxies) : peer;
    const request = new PolicyRequest(method, target, host, address, headers);
    const holder = headers.length > 0 ? identify(this.directory, request) : undefined;
    const isAmbiguous = holder === AMBIGUOUS;
    if (!isAmbiguous) {
      const known = holder as Identified;
      request.identity = extras ? this.namedIn(extras, known) : known;
    }
    if (exemptionFor(policy, request)) return { request, charges: [], isMalformed: false };
    const charges = isAmbiguous ? chargesForGuess(policy, request) : this.chargesOf(request, entry);
    if (hasTooManyKeys(charges)) return { request, charges: [], isMalformed: true };
    return { request, charges, isMalformed: isAmbiguous };
  }

  private chargesOf(request: PolicyRequest, { extras }: Entry): ChargeOnTerms[] {
    const charges = chargesFor(this.policy, request);
    if (extras === undefined) return charges;
    return charges.map((charge) => {
      const { limit, key, terms } = charge;
      const cost = extras[`cost:${limit.name}`] ?? (this.settles ? undefined : extras.cost);
      if (cost === undefined || terms?.settle) return charge;
      return { limit, key, cost: costTo(limit, cost as number), terms };
    });
  }

  private namedIn(extras: NonNullable<Entry['extras']>, holder: Identified): Identified {
    const { byName, tenantPlans } = this.directory;
    const text = (role: string): string | undefined => extras[role] as string | undefined;
    const consumer = holder?.consumer ?? text('key');
    const known = holder ?? byName.get(consumer ?? '');
    const tenant = known?.tenant ?? text('tenant');
    const plan = known?.plan ?? tenantPlans.get(tenant ?? '') ?? text('plan')?.toLowerCase();
    const claims: Record<string, unknown> = {};
    for (const role in extras) if (role.startsWith('jwt:')) claims[role.slice(4)] = extras[role];
    return { consumer, tenant, plan, claims };
  }
}
