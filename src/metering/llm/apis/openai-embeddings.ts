import type { Api } from '../api.ts';
import { openAi } from './makers.ts';

export const openAiEmbeddings: Api = {
  maker: openAi,
  // Ollama's /api/embeddings reports no usage.
  path: /(?<!\/api)\/embeddings$/,
  usage: { at: ['usage'], input: ['prompt_tokens'] },
};
