// What a request to a language model may cost, by the formats of OpenAI, Anthropic and Gemini.
import { MAX_COUNT } from '../../core/rate.ts';
import type { BodyFields } from '../../policy/body-fields.ts';
import { isPlain, type Reading, textOf } from '../../policy/paths.ts';
import type { PolicyRequest } from '../../policy/request.ts';
import type { TokenPricing } from '../../policy/rule.ts';

export const TOKEN_KINDS = ['total', 'input', 'output'] as const;
export type TokenKind = (typeof TOKEN_KINDS)[number];

export const DEFAULT_OUTPUT_RESERVATION = 1000;

interface Api {
  readonly maker: 'openai' | 'anthropic' | 'gemini';
  readonly path: RegExp;
  /** The fields that cap its output. Undefined where it has none to cap. */
  readonly caps: readonly string[] | undefined;
  /** Whether a stream reports its usage only if it is asked to. */
  readonly mustAskForUsage?: boolean;
}

const APIS: readonly Api[] = [
  {
    maker: 'openai',
    path: /\/completions$/,
    caps: ['max_completion_tokens', 'max_tokens'],
    mustAskForUsage: true,
  },
  { maker: 'openai', path: /\/responses$/, caps: ['max_output_tokens'] },
  { maker: 'openai', path: /\/embeddings$/, caps: undefined },
  { maker: 'anthropic', path: /\/messages$/, caps: ['max_tokens'] },
  {
    maker: 'gemini',
    path: /:(stream)?generatecontent$/,
    caps: ['generationConfig.maxOutputTokens', 'generation_config.max_output_tokens'],
  },
  { maker: 'gemini', path: /:(batch)?embedcontents?$/, caps: undefined },
];

const ONLY_COUNTS = /(\/messages\/count_tokens|:countTokens|\/responses\/input_tokens)$/;
// Batches, assistants' runs, training, and keys for talking to the provider directly.
const DEFERS_WORK =
  /(\/batches|:batchgeneratecontent|:asyncbatchembedcontent|\/runs|\/fine_tuning\/jobs|\/auth_tokens)$|\/realtime\//;
const CHOICES = [
  'n',
  'best_of',
  'generationConfig.candidateCount',
  'generation_config.candidate_count',
];

/** Every field of a body that a limit by tokens reads. */
const LLM_FIELDS = [
  ...new Set(APIS.flatMap(({ caps = [] }) => caps)),
  ...CHOICES,
  'background',
  'stream',
  'stream_options',
  'stream_options.include_usage',
];

const apiAt = (reading: Reading): Api | undefined =>
  APIS.find(({ path }) => path.test(textOf(reading)));

/** The API of each way in which its path may be read. */
export const apisOf = ({ readings }: PolicyRequest): (Api | undefined)[] => readings.map(apiAt);

const isSet = (body: BodyFields, name: string): boolean =>
  // Servers that imitate an API take `1` and `"yes"` for true.
  body.values(name).some((value) => value && !/^(false|0)$/.test(value));

export const asksForStream = ({ body, path }: PolicyRequest): boolean =>
  isSet(body, 'stream') || path.endsWith(':streamGenerateContent');

/** Whether its work would outlast the call, or its answer would leave the usage out. */
function escapesMetering(request: PolicyRequest): boolean {
  const { sent, readings, body, queryFields } = request;
  if (sent.opensTunnel) return true;
  if (sent.hasBody === false) return false;
  const paths = readings.map(textOf);
  const isMasked = queryFields.flat().some(({ name }) => /^\$?fields$/i.test(name));
  return (
    paths.some((path) => DEFERS_WORK.test(path)) ||
    (paths.some((path) => path.endsWith('/responses')) && isSet(body, 'background')) ||
    (isMasked && apisOf(request).some((api) => api?.maker === 'gemini'))
  );
}

/** Whether it has a model do no work: it has no body, as a list of models has not, or only counts tokens. */
function isFree({ sent, paths }: PolicyRequest): boolean {
  return sent.hasBody === false || paths.every((path) => isPlain(path) && ONLY_COUNTS.test(path));
}

/** The largest that a field may be read as. Undefined if it may be read as no positive number. */
function largestIn(body: BodyFields, name: string): number | undefined {
  const numbers = body.values(name).map(Number);
  return body.knows(name) && numbers.every((number) => number > 0)
    ? Math.max(...numbers)
    : undefined;
}

/** The most output that it asks for, over all its choices. `otherwise` stands in for a cap that it does not set. */
export function mostOutputOf(request: PolicyRequest, otherwise: number): number {
  const { body } = request;
  const outputs = apisOf(request).map((api) => {
    if (api && api.caps === undefined) return 0;
    const caps = (api?.caps ?? []).flatMap((name) => largestIn(body, name) ?? []);
    return caps.length > 0 ? Math.max(...caps) : otherwise;
  });
  const choices = CHOICES.flatMap((name) => body.values(name).map((value) => Number(value) || 1));
  const prompts = body.prompt?.count || 1;
  return Math.ceil(Math.max(...outputs) * Math.max(1, ...choices) * prompts);
}

export const inputEstimateOf = ({ body }: PolicyRequest): number =>
  Math.ceil(body.prompt?.tokens ?? 0);

export const tokensOf = (kind: TokenKind, input: number, output: number): number =>
  Math.min(MAX_COUNT, (kind === 'output' ? 0 : input) + (kind === 'input' ? 0 : output));

export function tokenPricing(kind: TokenKind): TokenPricing {
  return {
    kind,
    fields: LLM_FIELDS,
    isFree,
    cannotMeter: escapesMetering,
    reservation: (request, usualOutput) =>
      tokensOf(kind, inputEstimateOf(request), mostOutputOf(request, usualOutput)),
  };
}

/** Whether it is a stream that would end with no word of its usage. */
export function lacksUsage(request: PolicyRequest): boolean {
  const { body } = request;
  const asks =
    body.values('stream_options.include_usage').every((value) => value === 'true') &&
    !body.repeats?.('stream_options');
  return isSet(body, 'stream') && !asks && apisOf(request).some((api) => api?.mustAskForUsage);
}
