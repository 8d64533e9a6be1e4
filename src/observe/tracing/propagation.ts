import {
  type Context,
  ROOT_CONTEXT,
  type Span,
  type TextMapGetter,
  type TextMapPropagator,
  type TextMapSetter,
  trace,
} from '@opentelemetry/api';
import { CompositePropagator, W3CTraceContextPropagator } from '@opentelemetry/core';
import { B3InjectEncoding, B3Propagator } from '@opentelemetry/propagator-b3';
import { copyOf } from '../../core/text.ts';
import { valuesOfHeader } from '../../http/headers.ts';

export const PROPAGATORS = ['tracecontext', 'baggage', 'b3', 'b3multi', 'none'] as const;
export type PropagatorName = (typeof PROPAGATORS)[number];

// W3C asks that this much of a tracestate is passed on. No other header of a trace is as long.
const MAX_HEADER_LENGTH = 512;

const GETTER: TextMapGetter<readonly string[]> = {
  keys: (rawHeaders) => rawHeaders.filter((_, i) => i % 2 === 0),
  get(rawHeaders, name) {
    const text = valuesOfHeader(rawHeaders, name).join(',');
    const whole =
      text.length > MAX_HEADER_LENGTH
        ? text.slice(0, Math.max(0, text.lastIndexOf(',', MAX_HEADER_LENGTH)))
        : text;
    // A slice would keep the request's whole head in memory while its span waits to be sent.
    return whole === '' ? undefined : copyOf(whole);
  },
};

const SETTER: TextMapSetter<[string, string][]> = {
  set: (headers, name, value) => headers.push([name, value]),
};

const b3 = (injectEncoding: B3InjectEncoding): TextMapPropagator =>
  new B3Propagator({ injectEncoding });

/** Baggage has no entry, because its header goes upstream as it came. */
const MAKERS: Partial<Record<PropagatorName, () => TextMapPropagator>> = {
  tracecontext: () => new W3CTraceContextPropagator(),
  b3: () => b3(B3InjectEncoding.SINGLE_HEADER),
  b3multi: () => b3(B3InjectEncoding.MULTI_HEADER),
};

const compose = (names: readonly PropagatorName[]): TextMapPropagator =>
  new CompositePropagator({ propagators: names.flatMap((name) => MAKERS[name]?.() ?? []) });

/** Reads a caller's trace from its headers, and writes ours for the next hop. */
export class Propagation {
  /** The caller's headers that would name another parent than ours. */
  readonly replaced: ReadonlySet<string>;
  private readonly propagator: TextMapPropagator;

  constructor(names: readonly PropagatorName[]) {
    this.propagator = compose([...new Set(names)]);
    // A reader of B3 takes either form, whichever of them we write.
    const hasB3 = names.some((name) => name.startsWith('b3'));
    this.replaced = new Set(compose(hasB3 ? [...names, 'b3', 'b3multi'] : names).fields());
  }

  contextOf(rawHeaders: readonly string[]): Context {
    return this.propagator.extract(ROOT_CONTEXT, rawHeaders, GETTER);
  }

  headersFor(span: Span, context: Context): [string, string][] {
    const headers: [string, string][] = [];
    this.propagator.inject(trace.setSpan(context, span), headers, SETTER);
    return headers;
  }
}
