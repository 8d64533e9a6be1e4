// Follows docs/guides/sell-a-plan.md, with its own commands and programs.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { withApi } from '../support/customers.js';
import { examples } from '../support/docs.js';
import { ROOT } from '../support/files.js';
import { startGateway } from '../support/gateway.js';
import { startUpstream } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { endPeriod, WEBHOOK_SECRET } from '../support/plans.js';
import { run } from '../support/processes.js';

const blocksIn = (language) =>
  examples(language)
    .filter(({ name }) => name.startsWith('docs-plans'))
    .map(({ code }) => code);

async function startMailer(code) {
  const program = code.replace(
    /listen\(4000, '127.0.0.1'\)/,
    "listen(0, '127.0.0.1', function () { console.log(this.address().port); })",
  );
  const child = spawn(process.execPath, ['--input-type=module', '-e', program], {
    cwd: ROOT,
    env: { ...process.env, WEBHOOK_SECRET },
  });
  onTestFinished(() => child.kill());
  const mailer = { url: `http://127.0.0.1:${Number(await once(child.stdout, 'data'))}`, mails: '' };
  child.stdout.on('data', (text) => {
    mailer.mails += text;
  });
  return mailer;
}

test('the page on plans leads to a mail at 80%, credits and a bill', async () => {
  const [[policy], [signUp, trial, subscribe, sellCredits], [receiver, job]] = [
    'yaml',
    'sh',
    'mjs',
  ].map(blocksIn);
  const [upstream, mailer] = await Promise.all([startUpstream(), startMailer(receiver)]);
  const webhooks = { url: mailer.url, secret: WEBHOOK_SECRET };
  const shop = withApi(await startGateway({ ...parse(policy), upstream: upstream.url, webhooks }));
  const here = (code) => code.replaceAll('http://127.0.0.1:9090', shop.admin.replace(/\/$/, ''));
  async function shell(commands) {
    const result = await run('sh', [
      '-ec',
      here(commands).replaceAll('curl ', 'curl -sS --fail-with-body --noproxy "*" '),
    ]);
    expect(result).toMatchObject({ code: 0, stderr: '' });
    return result.stdout;
  }

  const [key] = /wg_[\w-]+/.exec(await shell(signUp));
  await repeat(80, () => Promise.all(Array.from({ length: 10 }, () => shop.send(key))));
  await expect
    .poll(() => mailer.mails)
    .toBe('To ann@acme.example: you have used 800 of 1000 requests.\n');

  expect(JSON.parse(await shell(trial))).toMatchObject({ plan: 'pro', next: { plan: null } });
  expect(JSON.parse(await shell(subscribe))).toMatchObject({
    plan: 'pro',
    next: null,
    billingAnchor: '2027-01-31T09:30:00.000Z',
  });
  for (const _ of [1, 2])
    expect(await shell(sellCredits)).toContain(
      '{"credits":{"monthly":5000},"spent":{"monthly":0},"ledger":[{',
    );

  // The test cannot wait for 100,000 requests, for the end of the month or for the hour after that.
  await shop.api('PATCH /api/tenants/acme', { limits: { monthly: { rate: '802/month' } } });
  await repeat(5, () => shop.send(key));
  const period = await endPeriod(shop);
  const bills = [];
  const billing = await startUpstream(async (request, response) => {
    bills.push(JSON.parse(Buffer.concat(await request.toArray())));
    response.end();
  });
  const program = here(job)
    .replace('https://billing.example.com', billing.url)
    .replace('3_600_000', '-1000');
  expect(await run(process.execPath, ['--input-type=module', '-e', program])).toMatchObject({
    code: 0,
    stderr: '',
  });
  expect(bills).toEqual([{ customer: 'cus_42', quantity: 3, ...period }]);
});
