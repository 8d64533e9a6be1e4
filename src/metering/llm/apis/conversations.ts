import type { Api } from '../api.ts';
import { openAi } from './makers.ts';

/** OpenAI only stores a new conversation, but Mistral answers it on the same path. */
export const conversations: Api = {
  maker: openAi,
  path: /\/conversations$/,
  mayRunNoModel: true,
  hiddenBy: { fields: ['agent_id'] },
  usage: {
    at: ['usage'],
    input: ['prompt_tokens'],
    output: ['completion_tokens'],
    omitsZeros: true,
  },
};
