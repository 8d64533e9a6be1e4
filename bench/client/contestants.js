import got from 'got';
import ky from 'ky';
import { Agent, RetryAgent, request } from 'undici';
import { createFetch } from 'weirgate/client';

const RETRIES = 5;

const statusOf = (fetch) => async (url) => {
  const response = await fetch(url);
  await response.text();
  return response.status;
};

/** Each has 5 retries, and otherwise its defaults. `make` gives a function from a URL to a status. */
export const contestants = {
  weirgate: () => statusOf(createFetch()),
  'weirgate with rate': () => statusOf(createFetch({ rate: '50/s' })),
  ky: () => statusOf(ky.create({ retry: RETRIES, timeout: false })),
  got: () => async (url) => (await got(url, { retry: { limit: RETRIES } })).statusCode,
  "undici's RetryAgent"() {
    const dispatcher = new RetryAgent(new Agent(), { maxRetries: RETRIES });
    return async (url) => {
      const { statusCode, body } = await request(url, { dispatcher });
      await body.text();
      return statusCode;
    };
  },
};
