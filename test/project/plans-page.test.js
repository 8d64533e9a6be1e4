// Tries the programs of docs/guides/sell-a-plan.md when things go wrong. walkthroughs.test.js follows that page.
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { withApi } from '../support/customers.js';
import { examples } from '../support/docs.js';
import { ROOT } from '../support/files.js';
import { startGateway } from '../support/gateway.js';
import { call, startUpstream } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { WEBHOOK_SECRET } from '../support/plans.js';
import { run, start } from '../support/processes.js';

const blocksIn = (language) =>
  examples(language)
    .filter(({ name }) => name.startsWith('docs-guides-sell-a-plan'))
    .map(({ code }) => code);
const [[policy], [mailer, job]] = ['yaml', 'mjs'].map(blocksIn);
const { limits } = parse(policy);
const ADMIN_TOKEN = 'a'.repeat(64);

async function startShop(more) {
  const { url: upstream } = await startUpstream();
  return withApi(await startGateway({ admin: '127.0.0.1:0', upstream, limits, ...more }));
}

/** Each tenant sends five requests, against a quota of two. */
async function shopWith(tenants, more, limit = 'monthly') {
  const shop = await startShop({ limits: { [limit]: limits.monthly }, ...more });
  for (const [tenant, terms] of Object.entries(tenants)) {
    const own = { [limit]: { rate: '2/month' } };
    await shop.api(`PUT /api/tenants/${tenant}`, { plan: 'pro', limits: own, ...terms });
    const { key } = await shop.signUp(`${tenant}-app`, { tenant });
    await repeat(5, () => shop.send(key));
  }
  return shop;
}

/** It bills the running month, so that no test waits for one to end. */
function runJob({ admin }, billingUrl, env) {
  const program = job
    .replace('http://127.0.0.1:9090', admin.replace(/\/$/, ''))
    .replace('http://127.0.0.1:8000', billingUrl)
    .replace('period=previous', 'period=current');
  return run(process.execPath, ['--input-type=module', '-e', program], {
    env: { GRACE_SECONDS: '-Infinity', ADMIN_TOKEN: undefined, ...env },
  });
}

async function startBilling() {
  const bills = [];
  const { url } = await startUpstream(async (request, response) => {
    const bill = JSON.parse(Buffer.concat(await request.toArray()));
    if (bill.customer === 'closed') response.statusCode = 404;
    else bills.push(bill);
    response.end();
  });
  return { url, bills };
}

const billedAs = (billingId) => ({ metadata: { billingId } });

test('the job bills whom it can, says why it cannot bill others, and spares a trial', async () => {
  const shop = await shopWith({
    anon: {},
    gone: billedAs('closed'),
    new: { ...billedAs('cus_1'), plan: 'trial' },
    zeta: billedAs('cus_2'),
  });
  const { url, bills } = await startBilling();
  expect(await runJob(shop, url)).toEqual({
    code: 1,
    stdout: expect.stringMatching(/^Billed zeta for 3 requests, from \S+ to \S+$/),
    stderr:
      'anon was not billed: its metadata has no billingId\ngone was not billed: the billing system answered 404\n',
  });
  const { period } = await shop.api('GET /api/tenants/zeta');
  expect(bills).toEqual([{ customer: 'cus_2', quantity: 3, ...period }]);
  const inGrace = await runJob(shop, url, { GRACE_SECONDS: undefined });
  expect(inGrace).toEqual({
    code: 0,
    stdout: expect.stringMatching(/^(\w+ is left for the next run\n?)+$/),
    stderr: '',
  });
});

test('the job tries every tenant when the billing system refuses connections', async () => {
  const shop = await shopWith({ acme: billedAs('cus_1'), zeta: billedAs('cus_2') });
  const billing = await startUpstream();
  billing.stop();
  const { code, stderr } = await runJob(shop, billing.url);
  expect(stderr).toMatch(/^acme was not billed: .*ECONNREFUSED.*\nzeta was not billed: /);
  expect(code).toBe(1);
});

test('the job fails when the limit has another name', async () => {
  const shop = await shopWith({ acme: billedAs('cus_1') }, {}, 'quota');
  expect(await runJob(shop, (await startBilling()).url)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('overage of the limit quota, and this job bills monthly'),
  });
});

test('the job sends ADMIN_TOKEN', async () => {
  const shop = await startShop({ admin: { listen: '127.0.0.1:0', token: ADMIN_TOKEN } });
  const { url } = await startBilling();
  expect((await runJob(shop, url)).code).toBe(1);
  expect(await runJob(shop, url, { ADMIN_TOKEN })).toMatchObject({ code: 0, stderr: '' });
});

test('the mailer names a tenant that has no address', async () => {
  const program = mailer.replace(
    "4000, '127.0.0.1'",
    "0, '127.0.0.1', function () { console.log(String(this.address().port)); }",
  );
  const running = start(process.execPath, ['--input-type=module', '-e', program], {
    cwd: ROOT,
    env: { WEBHOOK_SECRET },
  });
  await expect.poll(() => running.lines).toHaveLength(1);
  const webhook = { url: `http://127.0.0.1:${running.lines[0]}`, secret: WEBHOOK_SECRET };
  await shopWith({ anon: {} }, { webhooks: [webhook] });
  await expect.poll(() => running.stderr).toBe('anon was not warned: its metadata has no mail\n');
  expect(running.lines).toHaveLength(1);
});

test('a tenant that nobody added has the free quota, and a wrong plan is told the way back to it', async () => {
  const shop = await startShop();
  const { key } = await shop.signUp('app', { tenant: 'acne' });
  expect((await shop.send(key)).headers['x-ratelimit-limit']).toBe('100');
  for (const method of ['PATCH', 'PUT']) {
    const setPlan = (plan) =>
      call(shop.admin, '/api/tenants/acne', {
        method,
        headers: { 'content-type': 'application/json' },
        body: JSON.stringify({ plan }),
      });
    const refusal = await setPlan('free');
    expect(refusal.status).toBe(400);
    expect(refusal.text).toContain("trial, pro, prepaid, or null for the limit's own rate");
    expect((await setPlan(null)).json()).toMatchObject({ plan: null });
  }
});
