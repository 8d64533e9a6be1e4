import OpenAI from 'openai';
import { expect, test } from 'vitest';
import { createFetch } from '../../src/client.ts';
import { atOnce } from '../support/fleet.js';
import { startUpstream } from '../support/http.js';
import { limitedProvider } from './limited-provider.js';

async function refusalsOf(options) {
  const provider = limitedProvider('openai', { requests: '500/s', tokens: '2000/s' }, 100);
  const { url } = await startUpstream((_, response) => {
    const { status, headers } = provider.answer();
    response.writeHead(status, headers).end('{}');
  });
  const openai = new OpenAI({ apiKey: 'test', baseURL: url, ...options });
  await atOnce(8, async () => {
    for (let i = 0; i < 8; i++) await openai.chat.completions.create({ model: 'm', messages: [] });
  });
  return provider.refusals;
}

test('the OpenAI SDK gets fewer 429s over createFetch than alone', async () => {
  const [alone, paced] = await Promise.all([
    refusalsOf({ maxRetries: 1000 }),
    refusalsOf({ maxRetries: 0, fetch: createFetch({ baseDelay: '50ms', retries: 20 }) }),
  ]);
  expect(paced).toBeLessThan(alone);
});
