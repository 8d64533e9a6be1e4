import { test } from 'vitest';
import { inDays, openDashboard } from '../support/dashboard.js';
import { startUpstream } from '../support/http.js';
import { BUDGET, chat, PRICES } from '../support/money.js';
import { provider } from '../support/provider.js';

test('a budget is shown and changed in money, with its cost by model', async () => {
  const { node, api, visit, submit, field, press, textOf } = await openDashboard({
    upstream: (await startUpstream(provider)).url,
    prices: PRICES,
    limits: { budget: { ...BUDGET, rate: '$20/month', overage: 'credits' } },
  });
  await api('PUT /api/tenants/acme', { billingAnchor: inDays(14) });
  await api('PUT /api/consumers/ann', { tenant: 'acme' });
  const { key } = await api('POST /api/consumers/ann/keys', {});
  for (const model of ['m', 'big']) await chat(node.url, key, model);
  await textOf('#heaviest .count').toBe('$5.50');

  await visit('tenant?name=acme');
  await textOf('#customer-balances .left').toBe('$14.499989 of $20 left');
  await textOf('#periods').toContain('budget: $5.50');
  await textOf('#periods').toContain('This period big $5.00 91% This period m $0.50 9%');
  await field('USD to add to budget').fill('0.5');
  await press('Top up');
  await textOf('#customer-balances .news').toBe(
    'Added $0.50. From $14.499989 left to $14.999989 left.',
  );
  await submit('Add credits', { 'Amount in USD': '12.5' });
  await textOf('#credits').toMatch(/\$12\.50 \$0 spent in all.*\+\$12\.50/);

  await visit('usage');
  await textOf('#usage').toContain('acme By day 2 0 $5.50 $5.50');
  await textOf('#usage').toContain('acme big $5.00 91% acme m $0.50 9%');
});
