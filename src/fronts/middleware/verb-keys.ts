import { combineKeys } from '../../core/key.ts';
import type { Limit } from '../../core/limit.ts';
import { addressKey, parseAddress } from '../../http/address.ts';
import { ChargeReader, isMap } from '../../limiter/charges.ts';
import { type KeyOptions, type KeyPart, keyPartOf } from '../../policy/keys.ts';
import type { Rule } from '../../policy/rule.ts';
import { hasOwnText, valuesIn } from './key-values.ts';

/** For each part of a limit's key, what a store knows a value as. */
export type KeyForm = readonly ((value: string) => string)[];

export function partFormOf(part: KeyPart, options: KeyOptions): KeyForm[number] {
  return (value) => {
    if (part.kind !== 'ip') return keyPartOf(part, value, options);
    const address = parseAddress(value);
    if (address) return addressKey(address, options.ipv6Prefix);
    throw new TypeError('the key of a limit by address must be an IP address');
  };
}

/** Lets the verbs of a middleware's limiter reach the buckets that its requests are charged to. */
export class VerbKeys extends ChargeReader {
  override readonly keepsKeys = false;

  constructor(
    rules: readonly Rule[],
    /** By the name of the limit. */
    private readonly forms: ReadonlyMap<string, KeyForm>,
    /** Whether one key can serve all the limits. */
    private readonly sharesKey: boolean,
  ) {
    super(rules, true);
  }

  protected override isByName(keys: unknown): boolean {
    return !this.sharesKey || (isMap(keys) && !hasOwnText(keys) && !('toHexString' in keys));
  }

  protected override storedKeys({ name }: Limit, key: unknown): string[] {
    const form = this.forms.get(name) as KeyForm;
    const parts = form.length === 1 ? [key] : key;
    if (!Array.isArray(parts) || parts.length !== form.length) {
      throw new TypeError(`the key for "${name}" must be a list of its ${form.length} parts`);
    }
    const stored = form.map((keep, i) => {
      const values = valuesIn(parts[i]);
      // A request would fall back to its address, which is not known here.
      if (values.includes('')) throw new TypeError(`the key for "${name}" is missing or empty`);
      return [...new Set(values.map(keep))];
    });
    return stored.reduce(combineKeys);
  }
}
