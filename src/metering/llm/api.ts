// This folder knows the APIs of language models. This file says how one is described, and apis/ has
// a file for each. `call.ts` reads a request by those, `usage.ts` an answer, and `tariff.ts` prices both.

export type Json = Record<string, unknown>;

/** All that differs from one API to another. Fields are named with dots, as in `options.num_predict`. */
export interface Api {
  readonly maker: Maker;
  /** Tested on a path in lower case. Where several APIs share a path, a call is read as each of them. */
  readonly path: RegExp;
  /** The fields that cap its output. An API without them has no output. */
  readonly caps?: readonly string[];
  /** The fields that ask for several answers, each of which may reach the cap. */
  readonly choices?: readonly string[];
  /** The fields that name further models, which may do a part of the work. */
  readonly otherModels?: readonly string[];
  /** The fields that ask for a tier of service, which may have other prices. */
  readonly tiers?: readonly string[];
  /** Whether a call that names no model runs none. */
  readonly mayRunNoModel?: boolean;
  /** Without this, a call is streamed if it has `stream: true`. */
  readonly streams?: 'unless-told-not-to' | RegExp;
  /** Whether a stream reports its usage only if `stream_options` asks for it. */
  readonly mustAskForUsage?: boolean;
  /** The fields of the body, and the parameters of the query, that keep the usage out of the answer. */
  readonly hiddenBy?: { readonly fields?: readonly string[]; readonly parameters?: RegExp };
  /** Where the events of a stream have their output. */
  readonly text?: readonly string[];
  readonly usage: UsageFormat;
  /** An event that ends a stream with an error, if the maker's usual one does not. */
  errorEvent?(message: string): string;
}

/** A field of the usage, or a function that finds the figure in it. */
export type Figure = string | ((usage: Json) => unknown);

/** Each list of figures is added up. */
export interface UsageFormat {
  /** Where an answer or an event has its usage. Without this, the figures are at its top. */
  readonly at?: readonly string[];
  readonly input: readonly Figure[];
  readonly output?: readonly Figure[];
  readonly cacheRead?: readonly Figure[];
  readonly cacheWrite?: readonly Figure[];
  /** The part of `cacheWrite` that is kept for an hour. */
  readonly cacheWrite1h?: readonly Figure[];
  /** The parts of the input and the output that are sound or pictures. */
  readonly audioInput?: readonly Figure[];
  readonly audioOutput?: readonly Figure[];
  readonly imageOutput?: readonly Figure[];
  /** Where an answer or an event names the tier of service that the call got. */
  readonly tier?: readonly string[];
  /** Input and output together. Some servers count reasoning only there. */
  readonly total?: readonly Figure[];
  /** Whether `input` leaves out what was read from a cache or written to one. */
  readonly countsCacheApart?: boolean;
  /** Whether an answer leaves out figures that are 0, and so may have none. */
  readonly omitsZeros?: boolean;
  /** The field that tells apart the results of one call, if each has figures of its own. */
  readonly resultIndex?: string;
  /** Whether an event's usage is that of only one of a call's results. */
  isOfOneResult?(event: Json): boolean;
  /** The usage of each step of a call, where that takes the place of the totals. */
  steps?(usage: Json): Json[] | undefined;
  /** Whether an event with usage is the last such. */
  isLast?(event: Json): boolean;
  /** Whether an event's usage says nothing yet of the output. */
  isOpening?(event: Json): boolean;
}

/** What the APIs of one maker share. */
export interface Maker {
  /** What LiteLLM's table may put before the names of its models. */
  readonly pricePrefix?: string;
  /** The body of a 429, as the maker's SDKs expect it. `isLasting` is set if the wait is too long for a retry. */
  refusal(message: string, isLasting: boolean): Json;
  /** The body of a refusal that no wait will help, if our usual `{ error }` would be misread. */
  finalRefusal?(error: Json): Json;
  /** An event that ends a stream with an error. Without it, the connection is broken. */
  errorEvent?(message: string): string;
}

const paths = new Map<string, string[]>();

/** The names come from the descriptions of APIs, so there are few of them. */
export function pathOf(name: string): string[] {
  if (!paths.has(name)) paths.set(name, name.split('.'));
  return paths.get(name) as string[];
}

/** The value at a path. Through a list, it is a list of the values in its entries. */
export function valueAt(value: unknown, path: readonly string[], from = 0): unknown {
  if (from === path.length || value === undefined || value === null) return value;
  if (Array.isArray(value))
    return listOf(value).map((entry) => valueAt(entry[path[from] as string], path, from + 1));
  return valueAt((value as Json)[path[from] as string], path, from + 1);
}

/** A list that was read from a JSON answer is its entry alone, if it has only one. */
export const listOf = (value: unknown): Json[] =>
  [value].flat().filter((entry): entry is Json => typeof entry === 'object' && entry !== null);

/** A figure in a list such as `[{ modality: 'AUDIO', tokenCount: 5 }]`. */
export const byModality =
  (list: string, modality: string): Figure =>
  (usage) => {
    const entry = listOf(usage[list]).find(
      (each) => each.modality === modality || each.modality === modality.toUpperCase(),
    );
    return entry?.tokenCount ?? entry?.tokens;
  };

export const serverSentEvent = (data: Json, name?: string): string =>
  `${name ? `event: ${name}\n` : ''}data: ${JSON.stringify(data)}\n\n`;
