import { Webhook } from 'standardwebhooks';
import { expect } from 'vitest';
import { startUpstream } from './http.js';

export const WEBHOOK_SECRET = `whsec_${Buffer.alloc(32, 7).toString('base64')}`;

export const SOLD = {
  monthly: {
    rate: '5/month',
    algorithm: 'fixed-window',
    by: 'tenant',
    notifyAt: ['80%', '100%'],
    settle: 'header:x-cost',
    refundOn: '5xx',
    plans: {
      capped: { overage: 2 },
      pro: { overage: 'unlimited' },
      mixed: { rate: '2/month', overage: 'credits' },
      prepaid: { rate: '0/month', overage: 'credits' },
    },
  },
};

/** It answers with the `status` and the `cost` that a request's query asks for. */
export const startPricedUpstream = () =>
  startUpstream((request, response) => {
    const { searchParams: query } = new URL(request.url, 'http://upstream');
    response
      .writeHead(
        Number(query.get('status') ?? 200),
        query.has('cost') ? { 'x-cost': query.get('cost') } : {},
      )
      .end();
  });

/** Patches acme with a time that is about to come. On a slow machine that may have passed, so it tries a later one. */
export async function patchForSoon({ api }, patchAt, isInTime) {
  for (let ms = 500; ms < 60_000; ms *= 2) {
    const at = new Date(Date.now() + ms).toISOString();
    const tenant = await api('PATCH /api/tenants/acme', patchAt(at));
    if (isInTime(tenant, at)) return { ...tenant, at };
  }
  throw new Error('no patch came in time');
}

/** Ends the running period of acme by moving its anchor, and gives that period. */
export async function endPeriod(shop) {
  const { period } = await patchForSoon(
    shop,
    (billingAnchor) => ({ billingAnchor }),
    (tenant, at) => tenant.period.to === at,
  );
  await expect
    .poll(async () => (await shop.api('GET /api/tenants/acme')).period.from)
    .toBe(period.to);
  return period;
}

/** Takes webhooks, and checks each with the `standardwebhooks` package. Set `status` to refuse them, or to 0 to hang. */
export async function startReceiver(secret = WEBHOOK_SECRET) {
  const receiver = { status: 204, tries: 0, taken: [] };
  const { url } = await startUpstream(async (request, response) => {
    const event = new Webhook(secret).verify(
      Buffer.concat(await request.toArray()).toString(),
      request.headers,
    );
    receiver.tries++;
    if (receiver.status === 204) receiver.taken.push(event);
    if (receiver.status) response.writeHead(receiver.status).end();
  });
  return Object.assign(receiver, { webhook: { url: `${url}/hooks`, secret } });
}
