import type { Api } from '../api.ts';
import { ollama } from './makers.ts';

export const ollamaChat: Api = {
  maker: ollama,
  path: /\/api\/(chat|generate)$/,
  caps: ['options.num_predict'],
  streams: 'unless-told-not-to',
  text: ['message', 'response', 'thinking'],
  usage: {
    input: ['prompt_eval_count'],
    output: ['eval_count'],
    omitsZeros: true,
    isLast: ({ done }) => done === true,
  },
};

export const ollamaEmbeddings: Api = {
  maker: ollama,
  path: /\/api\/embed$/,
  usage: { input: ['prompt_eval_count'] },
};
