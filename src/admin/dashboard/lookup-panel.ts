import { api } from './api.ts';
import type { Balances, KeyQuery, Scope, Status, TopEntry } from './api-types.ts';
import { BalanceRow } from './balance-row.ts';
import { confirmReset } from './confirm-reset.ts';
import { byId, setOptions, setText } from './dom.ts';
import { counted, timeOfDay } from './format.ts';
import { escapeKey, unescapeKey } from './key-text.ts';
import { scopeName, scopeOf } from './scope.ts';

const queryOf = ({ balance: { limit, key, plan } }: BalanceRow): KeyQuery => ({
  limit,
  key,
  plan: plan ?? undefined,
});

/** Balances are read when asked for and never by polling, which would cost the store a call each. */
export class LookupPanel {
  readonly #key = byId<HTMLInputElement>('lookup-key');
  readonly #limit = byId<HTMLSelectElement>('lookup-limit');
  readonly #plan = byId<HTMLSelectElement>('lookup-plan');
  readonly #outcome = byId('lookup-outcome');
  readonly #problem = byId('lookup-problem');
  readonly #balances = byId('balances');
  #latestLookup = 0;

  constructor() {
    byId('lookup-form').addEventListener('submit', (event) => {
      event.preventDefault();
      void this.#lookUp();
    });
  }

  update({ limits, store }: Status): void {
    const names = limits.map(({ name }) => name);
    const plans = [...new Set(limits.flatMap((limit) => limit.plans))];
    setOptions(this.#limit, 'Every limit', names);
    setOptions(this.#plan, 'No token plan', plans);
    this.#plan.hidden = plans.length === 0;
    if (!this.#balances.hasChildNodes()) this.#showScope(scopeOf(store));
  }

  async open({ key, limit }: TopEntry): Promise<void> {
    this.#key.value = escapeKey(key);
    this.#limit.value = limit;
    this.#plan.value = '';
    this.#outcome.focus({ preventScroll: true });
    await this.#lookUp();
    byId('lookup').scrollIntoView({ block: 'nearest' });
  }

  async #lookUp(): Promise<void> {
    const lookup = ++this.#latestLookup;
    setText(this.#problem, '');
    setText(this.#outcome, 'Looking…');
    this.#balances.replaceChildren();
    try {
      const answer = await api.lookUp({
        key: unescapeKey(this.#key.value.trim()),
        limit: this.#limit.value || undefined,
        plan: this.#plan.value || undefined,
      });
      if (lookup === this.#latestLookup) this.#showBalances(answer);
    } catch (error) {
      if (lookup === this.#latestLookup) this.#showProblem(error);
    }
  }

  #showBalances(answer: Balances): void {
    const rows = answer.balances.map(
      (balance) =>
        new BalanceRow(balance, answer.degraded, {
          reset: async (row) => {
            if (!(await confirmReset(balance, answer.scope))) return;
            await this.#change(row, api.reset(queryOf(row)), `Reset ${balance.limit}`);
          },
          topUp: (row, tokens) => {
            const done = `Topped up ${balance.limit} by ${counted(tokens, 'token')}`;
            void this.#change(row, api.topUp(queryOf(row), tokens), done);
          },
        }),
    );
    this.#balances.replaceChildren(...rows.map(({ element }) => element));
    if (rows.length === 0) setText(this.#outcome, 'No limit has keys of that form.');
    else this.#showOutcome('Read', answer);
  }

  async #change(row: BalanceRow, changing: Promise<Balances>, done: string): Promise<void> {
    setText(this.#problem, '');
    try {
      const answer = await changing;
      for (const balance of answer.balances) row.show(balance);
      this.#showOutcome(done, answer);
    } catch (error) {
      this.#showProblem(error);
    }
  }

  #showOutcome(done: string, { scope, degraded }: Balances): void {
    const caveat = degraded
      ? ' Redis is away: this is the node’s share, and cannot be changed.'
      : '';
    setText(this.#outcome, `${done} at ${timeOfDay(Date.now())}.${caveat}`);
    this.#showScope(scope);
  }

  #showProblem(error: unknown): void {
    setText(this.#outcome, '');
    setText(this.#problem, (error as Error).message);
  }

  #showScope(scope: Scope): void {
    setText(byId('lookup-scope'), scopeName(scope));
    byId('lookup-scope').classList.toggle('fleet', scope === 'fleet');
  }
}
