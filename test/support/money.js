import { call } from './http.js';

/** For a million tokens. */
export const PRICES = { m: { input: 1, output: 2 }, big: { input: 10, output: 20 } };

export const BUDGET = {
  rate: '$2/month',
  algorithm: 'fixed-window',
  by: 'tenant',
  notifyAt: ['50%'],
  plans: {
    capped: { overage: '$1' },
    prepaid: { rate: '$0/month', overage: 'credits' },
  },
};

/** A chat with the scripted provider, which costs $0.500001 with the model `m`, and ten times that with `big`. */
export const chat = (url, key, model = 'm') =>
  call(url, '/v1/chat/completions', {
    method: 'POST',
    headers: {
      'x-api-key': key,
      'content-type': 'application/json',
      'x-script': JSON.stringify({ input: 250_001, output: 125_000 }),
    },
    body: JSON.stringify({ model, max_tokens: 10, messages: [{ role: 'user', content: 'Hi' }] }),
  });
