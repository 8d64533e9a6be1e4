import { hash, randomUUID } from 'node:crypto';
import { MAX_GRANTED } from '../../algorithms/billing.ts';
import { readUsageName, usageNameOf } from '../../algorithms/usage-names.ts';
import { type CustomerKind, isPrepaid, UNLIMITED, withCompanions } from '../../core/limit.ts';
import { amountOf, numberOf, unitMismatch } from '../../core/money.ts';
import type { Transaction } from '../../core/replicated-map.ts';
import { balanceOf, type CreditAccount, Credits } from '../../customers/billing/credits.ts';
import { labelOf } from '../../customers/billing/units.ts';
import { limitNamed } from '../../customers/plans.ts';
import { type CustomerName, identityOf } from '../../customers/quotas.ts';
import { idOf, partsOf, type Readable, type Records, read } from '../../customers/records.ts';
import { allowanceOf, customerKindOf, limitsOf } from '../../policy/rule.ts';
import type { Call, Context } from '../api/call.ts';
import type { GrantBody, LogQuery } from '../api/inputs.ts';
import type * as answers from '../api/record-answers.ts';
import { ApiError, badField, notFound } from '../api-error.ts';
import { change, databaseOf, knownCustomers, write } from './change.ts';

const customerIn = ({ operation, names }: Call): CustomerName => [
  operation.includes('/tenants/') ? 'tenant' : 'consumer',
  names[0] as string,
];

export const creditsOf = (context: Context): Credits =>
  new Credits(context.live.ledgers, databaseOf(context).database.spends, context.store);

/** An account for each limit that could spend the customer's credits, with this node's usage flushed first. */
async function creditAccountsOf(context: Context, name: CustomerName): Promise<CreditAccount[]> {
  await databaseOf(context).usage.flush();
  const customer = idOf(...name);
  const accounts = await creditsOf(context).accountsOf([customer]);
  const unused = prepaidLimitsOf(context, name).filter((limit) =>
    accounts.every((each) => each.limit !== limit),
  );
  return [
    ...accounts,
    ...unused.map((limit) => ({ customer, limit, granted: 0, recorded: 0, counted: 0 })),
  ];
}

function prepaidLimitsOf({ policy }: Context, customer: CustomerName): string[] {
  const identity = identityOf(policy.directory, customer);
  return policy.rules
    .filter((rule) => {
      const own = allowanceOf(rule, identity);
      const variants = [...limitsOf([rule]), ...(own === UNLIMITED ? [] : withCompanions([own]))];
      return customerKindOf(rule.by) === customer[0] && variants.some(isPrepaid);
    })
    .map(({ limit }) => limit.usageName);
}

function checkExists({ listed }: Context, source: Readable, [kind, name]: CustomerName): void {
  const isListed = kind === 'tenant' ? listed.hasTenant(name) : listed.listing(name);
  if (!isListed && read(source, kind, name) === undefined) throw notFound(kind);
}

function byLimit(
  { policy }: Context,
  accounts: readonly CreditAccount[],
  figureOf: (account: CreditAccount) => number,
): Record<string, number> {
  const entries = accounts.map((account) => {
    const name = readUsageName(account.limit);
    return [labelOf(name, policy.rules), numberOf(name, figureOf(account))];
  });
  return Object.fromEntries(entries);
}

function balancesIn(
  context: Context,
  accounts: readonly CreditAccount[],
): Pick<answers.Credits, 'credits' | 'currencies'> {
  const currencies = accounts
    .map(({ limit }) => readUsageName(limit))
    .flatMap((name) =>
      name.currency ? [[labelOf(name, context.policy.rules), name.currency]] : [],
    );
  return {
    credits: byLimit(context, accounts, balanceOf),
    currencies: currencies.length > 0 ? Object.fromEntries(currencies) : undefined,
  };
}

/** A grant's limit and amount as the API and the audit log have them. */
function shownGrant({ limit, amount }: Pick<Records['grant'], 'limit' | 'amount'>): {
  limit: string;
  amount: number;
  currency: string | undefined;
} {
  const name = readUsageName(limit);
  return { limit: name.of, amount: numberOf(name, amount), currency: name.currency };
}

/** What a body asks for, as a grant stores it. */
function grantIn(
  { policy }: Context,
  { limit, amount }: GrantBody,
): Pick<Records['grant'], 'limit' | 'amount'> {
  const rule = limitNamed(policy, limit);
  const mismatch = unitMismatch(rule?.limit ?? amount, amount);
  if (mismatch) throw badField('amount', mismatch);
  // A name such as "budget (in USD)" would let a bare number pass for millionths.
  if (readUsageName(limit).of !== limit) throw badField('limit', 'must be the name of a limit');
  return { limit: usageNameOf(limit, amount.currency), amount: amount.count };
}

export async function getCredits(context: Context, call: Call<LogQuery>): Promise<answers.Credits> {
  const [customer, { after = 0, limit }] = [customerIn(call), call.query];
  databaseOf(context);
  const map = await knownCustomers(context);
  checkExists(context, map, customer);
  const accounts = await creditAccountsOf(context, customer);
  const grants = context.live.ledgers
    .grantIdsOf(idOf(...customer))
    .map((id) => ({
      id: partsOf(id)[1],
      ...(JSON.parse(map.get(id) as string) as Records['grant']),
    }))
    .sort((a, b) => a.at - b.at || a.id.localeCompare(b.id));
  return {
    ...balancesIn(context, accounts),
    spent: byLimit(context, accounts, (account) => account.granted - balanceOf(account)),
    ledger: grants
      .slice(after, after + limit)
      .map(({ id, reason = null, at, by = null, ...grant }) => ({
        id,
        ...shownGrant(grant),
        reason,
        at: new Date(at).toISOString(),
        by,
      })),
    next: grants.length > after + limit ? `${after + limit}` : null,
  };
}

export async function addGrant(
  context: Context,
  call: Call<unknown, GrantBody>,
): Promise<answers.Granted> {
  const [customer, { reason }] = [customerIn(call), call.body];
  const grant = grantIn(context, call.body);
  const { limit, amount } = grant;
  const [kind, name] = customer;
  // A payment provider repeats its call for days, so a grant keeps its Idempotency-Key for ever.
  const id = call.idempotencyKey ? hash('sha256', call.idempotencyKey).slice(0, 32) : randomUUID();
  databaseOf(context);
  checkExists(context, await knownCustomers(context), customer);
  const accounts = await creditAccountsOf(context, customer);
  return change(context, call, (transaction) => {
    checkExists(context, transaction, customer);
    const [earlier, current] = [
      read(transaction, 'grant', id),
      withLatestGrants(context, accounts),
    ];
    const details = { [kind]: name, id, ...shownGrant(grant), reason };
    if (
      earlier &&
      (earlier.customer !== idOf(...customer) ||
        earlier.limit !== limit ||
        earlier.amount !== amount)
    )
      throw new ApiError(
        'IDEMPOTENCY_KEY_REUSED',
        'That Idempotency-Key was used for another grant.',
      );
    if (earlier)
      return {
        value: { id, ...balancesIn(context, current) },
        message: 'repeated a grant, which changed nothing',
        details,
      };
    const account = checkedAccount(current, kind, grant);
    writeGrant(context, transaction, call, id, {
      customer: account.customer,
      limit,
      amount,
      reason,
    });
    // Rewriting the customer makes a grant on another node conflict and retry.
    const record = read(transaction, kind, name);
    if (record) write(transaction, kind, name, record);
    const after = current.map((each) =>
      each === account ? { ...each, granted: each.granted + amount } : each,
    );
    return {
      value: { id, ...balancesIn(context, after) },
      message: amount > 0 ? 'granted credits' : 'took credits away',
      details,
    };
  });
}

export async function creditsToClose(
  context: Context,
  customer: CustomerName,
): Promise<CreditAccount[]> {
  databaseOf(context);
  await knownCustomers(context);
  return context.live.ledgers.totalsOf(idOf(...customer)).size > 0
    ? creditAccountsOf(context, customer)
    : [];
}

/** Brings the balances of a customer that is being removed to 0, so that the next owner of its name has none. */
export function closeCredits(
  context: Context,
  transaction: Transaction,
  call: Call,
  accounts: readonly CreditAccount[],
): void {
  for (const account of withLatestGrants(context, accounts)) {
    const { customer, limit } = account;
    const amount = -balanceOf(account);
    if (amount !== 0)
      writeGrant(context, transaction, call, randomUUID(), {
        customer,
        limit,
        amount,
        reason: 'The customer was removed.',
      });
  }
}

const withLatestGrants = ({ live }: Context, accounts: readonly CreditAccount[]): CreditAccount[] =>
  accounts.map((account) => ({
    ...account,
    granted: live.ledgers.totalsOf(account.customer).get(account.limit) ?? 0,
  }));

function checkedAccount(
  accounts: readonly CreditAccount[],
  kind: CustomerKind,
  { limit, amount }: Pick<Records['grant'], 'limit' | 'amount'>,
): CreditAccount {
  const unit = readUsageName(limit);
  const account = accounts.find((each) => each.limit === limit);
  if (account === undefined) {
    const choices =
      accounts.map((each) => readUsageName(each.limit).of).join(', ') || 'the policy has none';
    throw badField('limit', `must be a limit by ${kind} with overage: credits (${choices})`);
  }
  if (amount < 0 && balanceOf(account) + amount < 0)
    throw badField(
      'amount',
      `would take away more than the balance of ${amountOf(unit, balanceOf(account))}`,
    );
  if (account.granted + amount > MAX_GRANTED)
    throw badField(
      'amount',
      `would bring all its grants to more than ${amountOf(unit, MAX_GRANTED)}`,
    );
  return account;
}

function writeGrant(
  { live }: Context,
  transaction: Transaction,
  { actor }: Call,
  id: string,
  grant: Omit<Records['grant'], 'at'>,
): void {
  write(transaction, 'grant', id, { ...grant, at: Math.floor(live.map.now), by: actor.by });
}
