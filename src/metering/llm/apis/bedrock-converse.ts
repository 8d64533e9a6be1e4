import { type Api, listOf } from '../api.ts';
import { amazon } from './makers.ts';

export const bedrockConverse: Api = {
  maker: amazon,
  path: /\/model\/.+\/converse(-stream)?$/,
  caps: ['inferenceConfig.maxTokens'],
  tiers: ['serviceTier.type'],
  streams: /-stream$/,
  text: ['delta'],
  usage: {
    at: ['usage'],
    input: ['inputTokens'],
    output: ['outputTokens'],
    cacheRead: ['cacheReadInputTokens'],
    cacheWrite: ['cacheWriteInputTokens'],
    cacheWrite1h: [
      ({ cacheDetails }) => listOf(cacheDetails).find(({ ttl }) => ttl === '1h')?.inputTokens,
    ],
    tier: ['serviceTier.type'],
    countsCacheApart: true,
    isLast: () => true,
  },
};
