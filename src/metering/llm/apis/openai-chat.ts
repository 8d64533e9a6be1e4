import type { Api } from '../api.ts';
import { openAi } from './makers.ts';

/** Chat and the older completions, which most other servers imitate. */
export const openAiChat: Api = {
  maker: openAi,
  path: /\/completions$/,
  caps: ['max_completion_tokens', 'max_tokens'],
  choices: ['n', 'best_of'],
  tiers: ['service_tier'],
  mustAskForUsage: true,
  text: ['choices.delta', 'choices.text'],
  usage: {
    at: ['usage'],
    input: ['prompt_tokens'],
    output: ['completion_tokens'],
    cacheRead: ['prompt_tokens_details.cached_tokens'],
    cacheWrite: ['prompt_tokens_details.cache_write_tokens'],
    audioInput: ['prompt_tokens_details.audio_tokens'],
    audioOutput: ['completion_tokens_details.audio_tokens'],
    imageOutput: ['completion_tokens_details.image_tokens'],
    tier: ['service_tier'],
    total: ['total_tokens'],
    // llama.cpp reports each choice by itself in a stream, and only the first in a whole answer.
    isOfOneResult: ({ timings }) => timings !== undefined,
    isLast: ({ choices }) => Array.isArray(choices) && choices.length === 0,
  },
};
