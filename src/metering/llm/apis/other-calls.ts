// The calls beside a model's own that are known to cost nothing, or known to cost what no answer shows.

const oneOf = (...patterns: RegExp[]): RegExp =>
  new RegExp(`(?:${patterns.map(({ source }) => source).join('|')})$`);

/** By the method, the ends of the paths on which no model is paid for. */
export const FREE_CALLS: Readonly<Record<string, RegExp>> = {
  POST: oneOf(
    /\/(messages\/count_tokens|responses\/input_tokens|model\/.+\/count-tokens)|:(countTokens|computeTokens)/,
    /\/moderations/,
    /(^|\/v\d\w*|\/openai)\/(files|uploads(\/[^/]+\/(parts|complete|cancel))?)/,
    /\/conversations\/[^/]+\/items/,
    /\/(responses|interactions)\/[^/]+\/cancel/,
    /\/api\/show/,
    /\/(tokenize|detokenize|apply-template)/,
  ),
  OPTIONS: /$/,
  DELETE: /\/(files|responses|interactions|conversations(\/[^/]+\/items)?)\/[^/]+$/,
};

/** Batches, assistants' runs, training, and keys for talking to the provider directly. In lower case. */
export const DEFERRED_WORK =
  /(\/batches|:batchgeneratecontent|:asyncbatchembedcontent|\/runs?|\/tuningjobs|\/sessions|\/auth_tokens)$|\/(realtime|fine_tuning)\//;
