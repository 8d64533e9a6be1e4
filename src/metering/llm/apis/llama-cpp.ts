import type { Api } from '../api.ts';
import { openAi } from './makers.ts';

/** Its server also takes these fields on the paths that it shares with OpenAI. */
export const llamaCpp: Api = {
  maker: openAi,
  path: /\/(completions?|infill)$/,
  caps: ['n_predict', 'max_completion_tokens', 'max_tokens'],
  choices: ['n_cmpl', 'n'],
  hiddenBy: { fields: ['response_fields'] },
  text: ['content'],
  usage: {
    input: ['tokens_evaluated'],
    output: ['tokens_predicted'],
    cacheRead: ['timings.cache_n'],
    resultIndex: 'index',
  },
};
