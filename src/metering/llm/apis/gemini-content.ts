import { type Api, byModality, listOf } from '../api.ts';
import { google } from './makers.ts';

/** Google's APIs answer with only the fields that this parameter names. */
export const FIELD_MASK = /^\$?fields$/i;

export const geminiContent: Api = {
  maker: google,
  path: /:(stream)?generatecontent$/,
  caps: ['generationConfig.maxOutputTokens', 'generation_config.max_output_tokens'],
  choices: ['generationConfig.candidateCount', 'generation_config.candidate_count'],
  tiers: ['serviceTier', 'service_tier'],
  streams: /:streamgeneratecontent$/,
  hiddenBy: { parameters: FIELD_MASK },
  text: ['candidates.content'],
  usage: {
    at: ['usageMetadata'],
    input: ['promptTokenCount', 'toolUsePromptTokenCount'],
    output: ['candidatesTokenCount', 'thoughtsTokenCount'],
    cacheRead: ['cachedContentTokenCount'],
    audioInput: [byModality('promptTokensDetails', 'audio')],
    audioOutput: [byModality('candidatesTokensDetails', 'audio')],
    imageOutput: [byModality('candidatesTokensDetails', 'image')],
    tier: ['usageMetadata.serviceTier', 'usageMetadata.trafficType'],
    isLast: ({ candidates }) =>
      candidates !== undefined && listOf(candidates).every(({ finishReason }) => finishReason),
  },
};

export const geminiEmbeddings: Api = {
  maker: google,
  path: /:(batch)?embedcontents?$/,
  hiddenBy: { parameters: FIELD_MASK },
  usage: { at: ['usageMetadata'], input: ['promptTokenCount'] },
};
