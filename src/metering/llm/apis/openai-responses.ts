import { type Api, serverSentEvent } from '../api.ts';
import { openAi } from './makers.ts';

const LAST_EVENTS: unknown[] = ['response.completed', 'response.incomplete', 'response.failed'];

export const openAiResponses: Api = {
  maker: openAi,
  path: /\/responses(\/compact)?$/,
  caps: ['max_output_tokens'],
  otherModels: ['tools.model'],
  tiers: ['service_tier'],
  hiddenBy: { fields: ['background'] },
  text: ['delta'],
  usage: {
    at: ['usage', 'response.usage'],
    input: ['input_tokens'],
    output: ['output_tokens'],
    cacheRead: ['input_tokens_details.cached_tokens'],
    cacheWrite: ['input_tokens_details.cache_write_tokens'],
    tier: ['service_tier', 'response.service_tier'],
    total: ['total_tokens'],
    isLast: ({ type }) => LAST_EVENTS.includes(type),
  },
  // The SDKs throw for the outer error, and Codex CLI stops for the inner one.
  errorEvent(message) {
    const [type, error] = ['response.failed', { code: 'insufficient_quota', message }];
    return serverSentEvent({ type, response: { status: 'failed', error }, error }, type);
  },
};
