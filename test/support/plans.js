import { Webhook } from 'standardwebhooks';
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
