import type { Api } from '../api.ts';
import { anthropicMessages } from './anthropic-messages.ts';
import { bedrockConverse } from './bedrock-converse.ts';
import { conversations } from './conversations.ts';
import { geminiContent, geminiEmbeddings } from './gemini-content.ts';
import { geminiInteractions } from './gemini-interactions.ts';
import { llamaCpp } from './llama-cpp.ts';
import { ollamaChat, ollamaEmbeddings } from './ollama.ts';
import { openAiChat } from './openai-chat.ts';
import { openAiEmbeddings } from './openai-embeddings.ts';
import { openAiResponses } from './openai-responses.ts';

/** If several share a path, refusals are in the format of the first. */
export const APIS: readonly Api[] = [
  openAiChat,
  openAiResponses,
  openAiEmbeddings,
  anthropicMessages,
  geminiContent,
  geminiEmbeddings,
  geminiInteractions,
  ollamaChat,
  ollamaEmbeddings,
  llamaCpp,
  bedrockConverse,
  conversations,
];

/** A server that imitates one API may report its usage in the words of another. */
export const IMITATED = [openAiChat, anthropicMessages, geminiContent].map(({ usage }) => usage);
