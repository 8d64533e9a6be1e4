// What a request asks of a language model.

import { type BodyFields, UNREAD_BODY } from '../../policy/body-fields.ts';
import { isPlain, textOf } from '../../policy/paths.ts';
import type { PolicyRequest } from '../../policy/request.ts';
import { bodyValues } from '../../policy/sent-values.ts';
import type { Api } from './api.ts';
import { APIS } from './apis/index.ts';
import { google } from './apis/makers.ts';
import { DEFERRED_WORK, FREE_CALLS } from './apis/other-calls.ts';

/** Gemini takes this before a name in OpenAI's API too. Other servers' models may have it as a folder. */
const GOOGLE_PREFIX = /^models\/(?=gemini-)/;
const ALTERNATIVES = 'models';
const COMMON_FIELDS = ['model', ALTERNATIVES, 'stream'];
const TOO_MANY_NAMES = 'its names of models or tiers are too many or too long';
const USAGE_OPTIONS = ['stream_options', 'stream_options.include_usage'];

const fieldsOf = (api: Api): readonly string[] =>
  [
    api.caps,
    api.choices,
    api.otherModels,
    api.tiers,
    api.hiddenBy?.fields,
    api.mustAskForUsage && USAGE_OPTIONS,
  ].flatMap((fields) => fields || []);

/** Every field of a body that a call is read from. */
export const CALL_FIELDS = [...new Set([...COMMON_FIELDS, ...APIS.flatMap(fieldsOf)])];

/** Each limit asks about the same call, which is read once by its head and once with its body. */
export function callOf(request: PolicyRequest): ModelCall {
  const known = request.modelCall as ModelCall | undefined;
  if (known?.request !== request)
    request.modelCall = new ModelCall(request, known ?? calledPathOf(request));
  return request.modelCall as ModelCall;
}

type CalledPath = Pick<ModelCall, 'paths' | 'apis' | 'isKnown' | 'isDeferred'>;

function calledPathOf({ readings }: PolicyRequest): CalledPath {
  const paths = readings.map(textOf);
  const apis = APIS.filter(({ path }) => paths.some((each) => path.test(each)));
  const isKnown = paths.every((each) => apis.some(({ path }) => path.test(each)));
  return { paths, apis, isKnown, isDeferred: paths.some((path) => DEFERRED_WORK.test(path)) };
}

// Servers that imitate an API take `1` and `"yes"` for true.
const isTrue = (value: string | undefined): boolean =>
  !!value && value !== 'false' && value !== '0';

/** Servers may read one request in several ways. Each property here assumes the most costly reading. */
export class ModelCall {
  /** The APIs that any reading of its path matches. */
  readonly apis: readonly Api[];
  /** Whether each of those readings has an API. */
  readonly isKnown: boolean;
  readonly isDeferred: boolean;
  readonly paths: readonly string[];
  private readonly body: BodyFields;
  private knownModels: string[] | undefined = undefined;
  private knownAllModels: readonly string[] | undefined = undefined;
  private knownTiers: string[] | undefined = undefined;
  private knownCap: number | undefined = undefined;

  constructor(
    readonly request: PolicyRequest,
    called: CalledPath,
  ) {
    this.paths = called.paths;
    this.apis = called.apis;
    this.isKnown = called.isKnown;
    this.isDeferred = called.isDeferred;
    this.body = request.body;
  }

  get isBodyRead(): boolean {
    return this.body !== UNREAD_BODY;
  }

  /** Whether no model is paid for it, as when it lists models or counts tokens. */
  get isFree(): boolean {
    const { sent, methods, paths } = this.request;
    // A log does not show what a request asked.
    if (sent.hasBody === undefined || sent.opensTunnel) return false;
    // Some servers run a model for any method that has a body.
    if (sent.hasBody && this.apis.length > 0) return false;
    const isFreeAt = (method: string, path: string): boolean =>
      isPlain(path) &&
      Object.hasOwn(FREE_CALLS, method) &&
      (FREE_CALLS[method] as RegExp).test(path);
    return methods.every(
      (method) =>
        method === 'GET' || method === 'HEAD' || paths.every((path) => isFreeAt(method, path)),
    );
  }

  /** Why its answer would not show what it used, whatever the API. */
  get whyHidden(): string | undefined {
    const { request, body, apis } = this;
    if (request.sent.opensTunnel) return 'it cannot read the messages of a WebSocket: use HTTP';
    if (this.isDeferred) return 'the work that this call starts goes on after its answer';
    const isCut = (field: string): boolean => this.isBodyRead && !body.knows(field);
    if (COMMON_FIELDS.some(isCut)) return TOO_MANY_NAMES;
    for (const { hiddenBy, otherModels = [], tiers = [] } of apis) {
      if (otherModels.some(isCut) || tiers.some(isCut)) return TOO_MANY_NAMES;
      const name =
        hiddenBy?.fields?.find((field) => body.values(field).some(isTrue)) ??
        (hiddenBy?.parameters &&
          request.queryFields.flat().find((each) => hiddenBy.parameters?.test(each.name))?.name);
      if (name) return `with "${name}" the answer would not have the usage`;
    }
    return undefined;
  }

  get isStream(): boolean {
    const asked = this.body.values('stream');
    return this.apis.some(({ streams }) => {
      if (streams instanceof RegExp) return this.paths.some((path) => streams.test(path));
      return asked.some((value) => (streams ? value !== 'false' : isTrue(value)));
    });
  }

  /** Whether it is a stream that would end with no word of its usage. */
  get mustAskForUsage(): boolean {
    const { body } = this;
    if (!this.apis.some((api) => api.mustAskForUsage) || !this.isStream) return false;
    const asks = body.values('stream_options.include_usage').every((value) => value === 'true');
    return !asks || body.repeats?.('stream_options') === true;
  }

  /** The models that it may be a call to, in lower case. An empty name stands for the server's default. */
  get models(): readonly string[] {
    if (this.knownModels) return this.knownModels;
    const isGoogle = this.apis[0]?.maker === google;
    const named = bodyValues(this.request, 'model').map((name = '') =>
      name.toLowerCase().replace(isGoogle ? /^models\// : GOOGLE_PREFIX, ''),
    );
    // A router answers with whichever of the alternatives it can reach.
    const all = [...new Set([...this.namesIn([ALTERNATIVES]), ...named])];
    this.knownModels =
      this.isKnown && this.apis.every((api) => api.mayRunNoModel) ? all.filter(Boolean) : all;
    return this.knownModels;
  }

  /** Those, and the models that it names as fallbacks or in its tools. */
  get allModels(): readonly string[] {
    if (this.knownAllModels) return this.knownAllModels;
    const others = this.apis.flatMap(({ otherModels = [] }) => this.namesIn(otherModels));
    this.knownAllModels =
      others.length === 0 ? this.models : [...new Set([...this.models, ...others])];
    return this.knownAllModels;
  }

  /** The tiers of service that it may get. An empty name stands for the usual one, which any call may fall back to. */
  get tiers(): readonly string[] {
    this.knownTiers ??= ['', ...this.apis.flatMap(({ tiers = [] }) => this.namesIn(tiers))];
    return this.knownTiers;
  }

  get inputEstimate(): number {
    return Math.ceil(this.body.prompt?.tokens ?? 0);
  }

  get hasOutput(): boolean {
    return !this.isKnown || this.apis.some(({ caps }) => caps);
  }

  /** How many answers it asks for. */
  get answers(): number {
    let choices = 1;
    for (const api of this.apis)
      for (const field of api.choices ?? [])
        for (const value of this.body.values(field))
          choices = Math.max(choices, Number(value) || 1);
    return choices * (this.body.prompt?.count || 1);
  }

  /** The most output that it asks for, over all its answers. `Infinity` if it sets no cap. */
  get cap(): number {
    this.knownCap ??= this.isKnown
      ? Math.ceil(this.answers * Math.max(...this.apis.map((api) => this.capUnder(api))))
      : Number.POSITIVE_INFINITY;
    return this.knownCap;
  }

  private capUnder({ caps }: Api): number {
    if (caps === undefined) return 0;
    let cap: number | undefined;
    for (const field of caps) {
      const values = this.body.values(field);
      if (this.body.knows(field) && !values.some(Boolean)) continue;
      // A cap of -1 is none, and so is one that some server would not find.
      const isCap = this.body.knows(field) && values.every((value) => Number(value) > 0);
      cap = Math.max(cap ?? 0, ...(isCap ? values.map(Number) : [Number.POSITIVE_INFINITY]));
    }
    return cap ?? Number.POSITIVE_INFINITY;
  }

  private namesIn(fields: readonly string[]): string[] {
    const names: string[] = [];
    for (const field of fields)
      for (const name of this.body.values(field)) if (name) names.push(name.toLowerCase());
    return names;
  }
}
