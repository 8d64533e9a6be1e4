import { type Api, byModality, serverSentEvent } from '../api.ts';
import { FIELD_MASK } from './gemini-content.ts';
import { google } from './makers.ts';

export const geminiInteractions: Api = {
  maker: google,
  path: /\/interactions$/,
  caps: ['generation_config.max_output_tokens'],
  tiers: ['service_tier'],
  hiddenBy: { fields: ['background'], parameters: FIELD_MASK },
  text: ['delta'],
  usage: {
    at: ['usage', 'interaction.usage'],
    input: ['total_input_tokens', 'total_tool_use_tokens'],
    output: ['total_output_tokens', 'total_thought_tokens'],
    cacheRead: ['total_cached_tokens'],
    audioInput: [byModality('input_tokens_by_modality', 'audio')],
    audioOutput: [byModality('output_tokens_by_modality', 'audio')],
    imageOutput: [byModality('output_tokens_by_modality', 'image')],
    tier: ['service_tier', 'interaction.service_tier'],
    isLast: ({ event_type }) => event_type === 'interaction.completed',
  },
  errorEvent: (message) =>
    serverSentEvent(
      { event_type: 'error', error: { code: 'resource_exhausted', message } },
      'error',
    ),
};
