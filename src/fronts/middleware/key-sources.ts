import { escapeKeyPart, valuePart } from '../../core/key.ts';
import {
  combinations,
  type KeyOptions,
  type KeyReader,
  keyReader,
  valuesOrAddress,
} from '../../policy/keys.ts';
import { valuesIn } from './key-values.ts';
import type { Terms } from './options.ts';
import type { Questions } from './questions.ts';
import { type KeyForm, partFormOf } from './verb-keys.ts';

const ADDRESS = { kind: 'ip', name: '' } as const;

/** How one limit is keyed: for a request, and for the verbs of the middleware's limiter. */
interface Keying {
  readonly keysOf: KeyReader;
  readonly form: KeyForm;
  readonly needsAddress: boolean;
}

export function keyingOf<Request>(
  key: Terms<Request>['key'],
  options: KeyOptions,
  questions: Questions<Request>,
): Keying {
  const sources = [key ?? 'ip'].flat();
  if (sources.length === 0) throw new TypeError('key must have at least one function');
  // Parts that are joined must not run into each other.
  const keep = sources.length > 1 ? escapeKeyPart : String;
  const readers = sources.map((source) => {
    if (source === 'ip') return keyReader([ADDRESS], options);
    const answerIn = questions.add('key', source);
    return valuesOrAddress(({ sent }) => valuesIn(answerIn(sent)), keep, options.ipv6Prefix);
  });
  return {
    keysOf: combinations(readers),
    form: sources.map((source) =>
      source === 'ip' ? partFormOf(ADDRESS, options) : (value) => valuePart(keep(value)),
    ),
    needsAddress: sources.includes('ip'),
  };
}
