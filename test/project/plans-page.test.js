// Runs the billing job of docs/guides/sell-a-plan.md. walkthroughs.test.js follows the rest of that page.
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { withApi } from '../support/customers.js';
import { examples } from '../support/docs.js';
import { startGateway } from '../support/gateway.js';
import { startUpstream } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { endPeriod } from '../support/plans.js';
import { run } from '../support/processes.js';

const blocksIn = (language) =>
  examples(language)
    .filter(({ name }) => name.startsWith('docs-guides-sell-a-plan'))
    .map(({ code }) => code);

test("the guide's job bills the overage of a month that has ended", async () => {
  const [[policy], [, job]] = ['yaml', 'mjs'].map(blocksIn);
  const upstream = await startUpstream();
  const { limits } = parse(policy);
  const shop = withApi(
    await startGateway({ admin: '127.0.0.1:0', upstream: upstream.url, limits }),
  );

  // The test cannot wait for 100,000 requests, for the end of the month or for the hour after that.
  await shop.api('PUT /api/tenants/acme', {
    plan: 'pro',
    metadata: { billingId: 'cus_42' },
    limits: { monthly: { rate: '2/month' } },
  });
  const { key } = await shop.signUp('acme-app', { tenant: 'acme' });
  await repeat(5, () => shop.send(key));
  const period = await endPeriod(shop);
  const bills = [];
  const billing = await startUpstream(async (request, response) => {
    bills.push(JSON.parse(Buffer.concat(await request.toArray())));
    response.end();
  });
  const program = job
    .replace('http://127.0.0.1:9090', shop.admin.replace(/\/$/, ''))
    .replace('https://billing.example.com', billing.url)
    .replace('3_600_000', '-1000');
  expect(await run(process.execPath, ['--input-type=module', '-e', program])).toMatchObject({
    code: 0,
    stderr: '',
  });
  expect(bills).toEqual([{ customer: 'cus_42', quantity: 3, ...period }]);
});
