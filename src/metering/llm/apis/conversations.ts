import type { Api } from '../api.ts';
import { openAi } from './makers.ts';

/** OpenAI only stores a new conversation, but Mistral runs the model or agent that a call to the same path names. */
export const conversations: Api = {
  maker: openAi,
  path: /\/conversations$/,
  mayRunNoModel: true,
  hiddenBy: { fields: ['agent_id', 'model'] },
  usage: {
    at: ['usage'],
    input: ['prompt_tokens'],
    output: ['completion_tokens'],
    omitsZeros: true,
  },
};
