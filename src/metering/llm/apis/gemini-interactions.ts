import { type Api, serverSentEvent } from '../api.ts';
import { FIELD_MASK } from './gemini-content.ts';
import { google } from './makers.ts';

export const geminiInteractions: Api = {
  maker: google,
  path: /\/interactions$/,
  caps: ['generation_config.max_output_tokens'],
  hiddenBy: { fields: ['background'], parameters: FIELD_MASK },
  text: ['delta'],
  usage: {
    at: ['usage', 'interaction.usage'],
    input: ['total_input_tokens', 'total_tool_use_tokens'],
    output: ['total_output_tokens', 'total_thought_tokens'],
    cacheRead: ['total_cached_tokens'],
    isLast: ({ event_type }) => event_type === 'interaction.completed',
  },
  errorEvent: (message) =>
    serverSentEvent(
      { event_type: 'error', error: { code: 'resource_exhausted', message } },
      'error',
    ),
};
