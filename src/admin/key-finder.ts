import type { Config } from '../config/config.ts';
import { escapeKeyPart, MAX_KEY_LENGTH } from '../core/key.ts';
import type { Allowance } from '../core/limit.ts';
import { percentDecode, toWire } from '../core/text.ts';
import { addressKey, NOWHERE, parseAddress } from '../http/address.ts';
import type { Directory, Identity, Tokens } from '../policy/directory.ts';
import { hashApiKey } from '../policy/identity.ts';
import { type KeyPart, keyReader, normalValue, shortened } from '../policy/keys.ts';
import { effectiveMethod } from '../policy/match.ts';
import { readingsOf, textOf } from '../policy/paths.ts';
import { normalHost, PolicyRequest } from '../policy/request.ts';
import { allowanceOf, type Rule } from '../policy/rule.ts';

/** A stored key that an operator's text may stand for. */
export interface Candidate {
  readonly rule: Rule;
  readonly key: string;
  readonly plan: string | undefined;
  readonly allowance: Allowance;
  /** Whether its plan is whatever its callers' tokens say, which no look-up can know. */
  readonly planIsOpen: boolean;
  /** When its plan was last seen in a token, if that is how it is known. */
  readonly planSeenAt?: number;
  /** False for a reading so far-fetched that only usage under its key would bear it out. */
  readonly likely: boolean;
  /** Whether the key is a fingerprint of the text. */
  readonly conceals: boolean;
  /** Whether the key repeats text that may be a secret meant for another limit. */
  readonly reveals: boolean;
}

/** One way to read one part of the text. */
interface Guess {
  readonly key: string;
  readonly identity?: Identity | undefined;
  readonly unlikely?: boolean;
  readonly conceals?: boolean;
  /** The text is kept in clear, and nothing in the policy says that it is a mere name. */
  readonly unvouched?: boolean;
}

const STORED_FINGERPRINT = /^=[\w-]{22}$/;
const CREDENTIAL = /^(wg_[\w-]{43}$|(bearer|basic) |eyJ[\w-]+\.[\w-]+\.)/i;
const HOST = /^(?:[\w.~-]+|\[[\w:.%]+\])(?::\d*)?$/;

export const isSecretKind = ({ kind }: KeyPart): boolean =>
  kind === 'header' || kind === 'query' || kind === 'cookie' || kind === 'body';

/** Turns what an operator types, or copies from a log, into the keys that requests are charged to. */
export class KeyFinder {
  private readonly directory: Directory;
  private readonly tokens: Tokens | undefined;
  private readonly rules: readonly Rule[];
  private readonly keepsSecrets: boolean;

  constructor({ directory, tokens, rules }: Config) {
    this.directory = directory;
    this.tokens = tokens;
    this.rules = rules;
    this.keepsSecrets = rules.some(
      ({ by, keyOptions }) => keyOptions.fingerprint && by.some(isSecretKind),
    );
  }

  /** The likeliest comes first. `tokenPlan` counts only where the policy itself names no plan. */
  candidates(rule: Rule, text: string, tokenPlan: string | undefined): Candidate[] {
    const texts = rule.by.length === 1 ? [text] : text.split('|');
    if (texts.length !== rule.by.length) return [];
    let combinations: Guess[][] = [[]];
    rule.by.forEach((part, i) => {
      const typed = (texts[i] as string).trimStart();
      // A stored value may end in a space.
      const guesses = this.guessesAt(rule, part, typed.startsWith('=') ? typed : typed.trim());
      combinations = combinations.flatMap((start) => guesses.map((next) => [...start, next]));
    });
    return combinations
      .map((guesses) => this.candidateOf(rule, guesses, tokenPlan))
      .filter(({ key }) => key.length <= MAX_KEY_LENGTH);
  }

  /** The customer that the text names, or whose API key it is. A tenant outranks its namesake. */
  identityOf(text: string): Identity | undefined {
    const name = unmarked(text.trim());
    if (this.directory.hasTenant(name)) return { tenant: name };
    return this.holderOf(name) ?? this.directory.consumer(name);
  }

  /** How the text would be stored as one part of a longer key. */
  partsOf(text: string): string[] {
    const { consumer, tenant = unmarked(text.trim()) } = this.identityOf(text) ?? {};
    const addresses = this.rules.flatMap((rule) => addressKeyOf(text.trim(), rule) ?? []);
    return [
      ...[consumer ?? [], tenant].flat().map((name) => `=${escapeKeyPart(name)}`),
      ...new Set(addresses.flatMap((address) => [address, `@${address}`])),
    ];
  }

  private candidateOf(rule: Rule, guesses: Guess[], tokenPlan: string | undefined): Candidate {
    const known: Identity = Object.assign({}, ...guesses.map(({ identity }) => identity));
    const plan = known.consumer ? known.plan : (this.directory.planOf(known.tenant) ?? tokenPlan);
    return {
      rule,
      key: guesses.map(({ key }) => key).join('|'),
      plan,
      allowance: allowanceOf(rule, {
        ...known,
        plan,
        own: known.own ?? this.directory.ownOf?.(known.tenant, plan),
      }),
      planIsOpen:
        plan === undefined &&
        rule.plans.size > 0 &&
        this.tokens?.planClaim !== undefined &&
        known.consumer === undefined &&
        (known.tenant ?? known.claims) !== undefined,
      likely: !guesses.some(({ unlikely }) => unlikely),
      conceals: guesses.some(({ conceals }) => conceals),
      reveals: this.keepsSecrets && guesses.some(({ unvouched }) => unvouched),
    };
  }

  private guessesAt(rule: Rule, part: KeyPart, text: string): Guess[] {
    if (text === '') return [];
    if (part.kind === 'global') return text.toLowerCase() === 'global' ? [{ key: 'global' }] : [];
    if (part.kind === 'endpoint') return endpointsOf(rule, text);
    const address = addressKeyOf(text, rule);
    if (part.kind === 'ip') return address ? [{ key: address }] : [];
    if (address && text.startsWith('@')) return [{ key: `@${address}` }];

    const values = isSecretKind(part) ? this.secrets(rule, part, text) : this.names(part, text);
    if (address === undefined && text !== 'global') return values;
    return [
      ...(address ? [{ key: `@${address}` }] : []),
      ...values.map((value) => ({ ...value, unlikely: true })),
    ];
  }

  /** For a header, a query parameter, a cookie or a field of the body. */
  private secrets({ keyOptions }: Rule, { kind, name }: KeyPart, text: string): Guess[] {
    const { fingerprint } = keyOptions;
    if (fingerprint && STORED_FINGERPRINT.test(text)) return [{ key: text }];
    if (!fingerprint && text.startsWith('=')) {
      return [{ key: `=${escapeKeyPart(unmarked(text))}`, unvouched: true }];
    }
    // Queries and cookies are kept as headers are, but a header has one character for each byte.
    const header = kind === 'header' ? name : 'value';
    const value =
      kind === 'header'
        ? Buffer.from(text).toString('latin1')
        : kind === 'body'
          ? normalValue(text)
          : text;
    const lacksScheme = header === 'authorization' && !/\s/.test(text);
    const read = keyReader([{ kind: 'header', name: header }], keyOptions);
    const isOtherwiseKnown = text.startsWith('=') || this.isName(text);
    return (lacksScheme ? [`Bearer ${value}`, value] : [value]).flatMap((sent, i) =>
      read(requestWith([header, sent]), []).map((key) => ({
        key,
        identity: this.holderOf(text),
        unlikely: i > 0 || isOtherwiseKnown,
        conceals: fingerprint,
        unvouched: !fingerprint,
      })),
    );
  }

  /** For the kinds whose values are stored in clear. */
  private names({ kind, name }: KeyPart, text: string): Guess[] {
    const { directory, tokens } = this;
    const value = unmarked(text);
    const holder = this.holderOf(value);
    const reading = (stored: string, identity?: Identity): Guess[] => [
      {
        key: `=${escapeKeyPart(stored)}`,
        identity,
        unvouched: !this.isName(stored),
      },
    ];

    const consumer = holder ?? directory.consumer(value);
    if (kind === 'consumer') return consumer?.consumer ? reading(consumer.consumer, consumer) : [];
    if (kind === 'tenant') {
      const tenant = directory.hasTenant(value) ? value : consumer?.tenant;
      if (tenant !== undefined) return reading(tenant, { tenant });
    }
    if (holder || CREDENTIAL.test(value)) return [];
    if (kind === 'tenant') return tokens?.tenantClaim ? reading(value, { tenant: value }) : [];
    if (kind === 'jwt') {
      const tenant = name === tokens?.tenantClaim ? { tenant: value } : {};
      return reading(value, { ...tenant, claims: { [name]: value } });
    }
    if (kind === 'path' && !text.startsWith('=')) {
      return value.startsWith('/')
        ? [{ key: `=${shortened(textOf(readingsOf(toWire(value))[0] ?? []))}` }]
        : [];
    }
    if (kind === 'path') return reading(value);
    if (kind === 'host') return HOST.test(value) ? reading(normalHost(value)) : [];
    return reading(value.toLowerCase());
  }

  private isName(text: string): boolean {
    return this.directory.consumer(text) !== undefined || this.directory.hasTenant(text);
  }

  private holderOf(text: string): Identity | undefined {
    return this.directory.holderOf(hashApiKey(Buffer.from(text.replace(/^bearer +/i, ''))));
  }
}

function requestWith(rawHeaders: string[]): PolicyRequest {
  const sent = { method: 'GET', target: '/', authority: undefined, forwardedFor: undefined };
  return new PolicyRequest({ ...sent, rawHeaders, peer: NOWHERE }, 0, {});
}

/** The value behind the stored form, `=value`. Other text is the value already. */
function unmarked(text: string): string {
  return text.startsWith('=') ? percentDecode(text.slice(1)) : text;
}

function addressKeyOf(text: string, { keyOptions: { ipv6Prefix } }: Rule): string | undefined {
  const [, written = '', length] = /^@?([^/]*)(?:\/(\d+))?$/.exec(text) ?? [];
  const address = parseAddress(written);
  if (address === undefined) return undefined;
  const keyLength = address.ip.kind() === 'ipv4' ? 32 : ipv6Prefix;
  // A wider network holds many keys.
  return Number(length ?? keyLength) < keyLength ? undefined : addressKey(address, ipv6Prefix);
}

function endpointsOf({ match }: Rule, text: string): Guess[] {
  const [, word = '', path = ''] = /^(\S+)\s*(.*)$/s.exec(text) ?? [];
  const method = effectiveMethod(word.toUpperCase());
  const pattern = match
    .flatMap((each) => each.path ?? [])
    .map((each) => each.text)
    .find((each) => each.toLowerCase() === path.toLowerCase() || escapeKeyPart(each) === path);
  if (pattern === undefined) return [];
  return [{ key: `${method} ${escapeKeyPart(pattern)}` }];
}
