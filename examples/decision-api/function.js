// A serverless function that reserves 50 pages for a job, and then pays for the 30 that it took.

async function call(env, verb, body) {
  const response = await fetch(`${env.DECISION_URL}/v1/${verb}`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', authorization: `Bearer ${env.DECISION_TOKEN}` },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(5000),
  });
  if (!response.ok) throw new Error(`${response.status}: ${await response.text()}`);
  return response.json();
}

export default {
  async fetch(request, env) {
    // Take the tenant from your own authentication. Here a trusted proxy has set this header.
    const tenant = request.headers.get('x-tenant');
    const decision = await call(env, 'consume', {
      keys: { pages: tenant, jobs: tenant },
      cost: 50,
    });
    if (!decision.allowed) {
      const { reason, retryAfterMs } = decision;
      const headers = retryAfterMs ? { 'retry-after': `${Math.ceil(retryAfterMs / 1000)}` } : {};
      return new Response(`refused: ${reason}\n`, { status: 429, headers });
    }

    let pages = 0;
    try {
      pages = 30; // The job runs here.
      return new Response(`printed ${pages} pages\n`);
    } finally {
      await call(env, 'settle', { id: decision.id, cost: pages });
    }
  },
};
