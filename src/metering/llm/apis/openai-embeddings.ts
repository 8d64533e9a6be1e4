import type { Api } from '../api.ts';
import { openAi } from './makers.ts';

export const openAiEmbeddings: Api = {
  maker: openAi,
  // Ollama's /api/embeddings reports no usage.
  path: /(?<!\/api)\/embeddings$/,
  usage: { at: ['usage'], input: [(usage) => usage.prompt_tokens ?? usage.total_tokens] },
};
