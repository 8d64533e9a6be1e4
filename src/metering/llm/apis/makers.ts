// How each maker words an error.

import { type Maker, serverSentEvent } from '../api.ts';

export const openAi: Maker = {
  // Codex CLI sleeps for any Retry-After, unless the type says that the quota is spent.
  refusal: (message, isLasting) => ({
    error: {
      message,
      type: isLasting ? 'insufficient_quota' : 'rate_limit_error',
      param: null,
      code: 'rate_limit_exceeded',
    },
  }),
  errorEvent: (message) => serverSentEvent(openAi.refusal(message, true)),
};

export const anthropic: Maker = {
  refusal: (message) => ({
    type: 'error',
    error: { type: 'rate_limit_error', message },
    request_id: '{requestId}',
  }),
  // Claude Code answers any other type of error by trying older models, in silence.
  finalRefusal: (error) => ({ type: 'error', error: { type: 'billing_error', ...error } }),
  errorEvent: (message) =>
    serverSentEvent({ type: 'error', error: { type: 'rate_limit_error', message } }, 'error'),
};

export const google: Maker = {
  pricePrefix: 'gemini/',
  refusal: (message) => ({ error: { code: 429, message, status: 'RESOURCE_EXHAUSTED' } }),
  // Its SDK takes an error inside an event for an empty answer, and throws only for bare JSON.
  errorEvent: (message) => JSON.stringify(google.refusal(message, true)),
};

export const ollama: Maker = {
  pricePrefix: 'ollama/',
  refusal: (message) => ({ error: message }),
  finalRefusal: ({ message, ...rest }) => ({ error: message, ...rest }),
  errorEvent: (message) => `${JSON.stringify(ollama.refusal(message, true))}\n`,
};

export const amazon: Maker = {
  pricePrefix: 'bedrock/',
  refusal: (message) => ({ __type: 'ThrottlingException', message }),
  finalRefusal: (error) => ({ __type: 'ValidationException', message: error.message, error }),
};
