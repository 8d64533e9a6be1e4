import { type Api, type Json, listOf } from '../api.ts';
import { anthropic } from './makers.ts';

const isOwnTurn = ({ type }: Json): boolean => type === 'message' || type === 'fallback_message';

export const anthropicMessages: Api = {
  maker: anthropic,
  path: /\/messages$/,
  caps: ['max_tokens', 'fallbacks.max_tokens'],
  otherModels: ['fallbacks.model', 'tools.model'],
  tiers: ['speed'],
  text: ['delta'],
  usage: {
    at: ['usage', 'message.usage'],
    input: ['input_tokens'],
    output: ['output_tokens'],
    cacheRead: ['cache_read_input_tokens'],
    cacheWrite: ['cache_creation_input_tokens'],
    cacheWrite1h: ['cache_creation.ephemeral_1h_input_tokens'],
    tier: ['usage.speed', 'message.usage.speed'],
    countsCacheApart: true,
    // The totals leave out compaction, an advisor, and an attempt that a model declined.
    steps(usage) {
      const steps = listOf(usage.iterations);
      return steps.length === 0 ? undefined : steps.some(isOwnTurn) ? steps : [usage, ...steps];
    },
    isLast: ({ delta }) => Boolean((delta as Json | undefined)?.stop_reason),
    isOpening: ({ type }) => type === 'message_start',
  },
};
