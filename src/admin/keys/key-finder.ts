import type { Config } from '../../config/config.ts';
import {
  escapeKeyPart,
  fallbackPart,
  GLOBAL_KEY,
  isFallbackPart,
  isFingerprintPart,
  isValuePart,
  joinKey,
  MAX_KEY_LENGTH,
  namePart,
  splitKey,
  withoutMark,
} from '../../core/key.ts';
import type { Allowance } from '../../core/limit.ts';
import { percentDecode, toWire } from '../../core/text.ts';
import { addressKey, parseAddress } from '../../http/address.ts';
import type { Directory, Identity, Tokens } from '../../policy/directory.ts';
import { hashApiKey } from '../../policy/identity.ts';
import { type KeyPart, keyPartOf, mayBeSecret } from '../../policy/keys.ts';
import { effectiveMethod } from '../../policy/match.ts';
import { allowanceOf, type Rule } from '../../policy/rule.ts';

/** A stored key that an operator's text may stand for. */
export interface Candidate {
  readonly rule: Rule;
  readonly key: string;
  readonly plan: string | undefined;
  readonly allowance: Allowance;
  readonly hasOwnNumbers: boolean;
  /** Whether its plan is whatever its callers' tokens say, which no look-up can know. */
  readonly planIsOpen: boolean;
  /** When its plan was last seen in a token, if that is how it is known. */
  readonly planSeenAt?: number;
  /** False for an unlikely guess, which is shown only if the key has usage. */
  readonly likely: boolean;
  /** Whether the key is a fingerprint of the text. */
  readonly isFingerprint: boolean;
  /** Whether the key repeats text that may be a secret meant for another limit. */
  readonly mayLeak: boolean;
}

/** One way to read one part of the text. */
interface Guess {
  readonly key: string;
  readonly identity?: Identity | undefined;
  readonly unlikely?: boolean;
  readonly isFingerprint?: boolean;
  /** The key has the text in clear, and that text is no known name, so it may be a secret. */
  readonly mayLeak?: boolean;
}

const CREDENTIAL = /^(wg_[\w-]{43}$|(bearer|basic) |eyJ[\w-]+\.[\w-]+\.)/i;
const HOST = /^(?:[\w.~-]+|\[[\w:.%]+\])(?::\d*)?$/;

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
      ({ by, keyOptions }) => keyOptions.fingerprint && by.some(mayBeSecret),
    );
  }

  /** The likeliest comes first. `tokenPlan` counts only where the policy itself names no plan. */
  candidates(rule: Rule, text: string, tokenPlan: string | undefined): Candidate[] {
    const texts = rule.by.length === 1 ? [text] : splitKey(text);
    if (texts.length !== rule.by.length) return [];
    let combinations: Guess[][] = [[]];
    rule.by.forEach((part, i) => {
      const typed = (texts[i] as string).trimStart();
      // A stored value may end in a space.
      const guesses = this.guessesAt(rule, part, isValuePart(typed) ? typed : typed.trim());
      combinations = combinations.flatMap((start) => guesses.map((next) => [...start, next]));
    });
    return combinations
      .map((guesses) => this.candidateOf(rule, guesses, tokenPlan))
      .filter(({ key }) => key.length <= MAX_KEY_LENGTH);
  }

  /** The customer that the text names, or whose API key it is. A tenant goes before a consumer of the same name. */
  identityOf(text: string): Identity | undefined {
    const name = bare(text.trim());
    if (this.directory.hasTenant(name)) return { tenant: name };
    return this.holderOf(name) ?? this.directory.consumer(name);
  }

  /** How the text would be stored as one part of a longer key. */
  partsOf(text: string): string[] {
    const { consumer, tenant = bare(text.trim()) } = this.identityOf(text) ?? {};
    const addresses = this.rules.flatMap((rule) => addressKeyOf(text.trim(), rule) ?? []);
    return [
      ...[consumer ?? [], tenant].flat().map(namePart),
      ...new Set(addresses.flatMap((address) => [address, fallbackPart(address)])),
    ];
  }

  private candidateOf(rule: Rule, guesses: Guess[], tokenPlan: string | undefined): Candidate {
    const known: Identity = Object.assign({}, ...guesses.map(({ identity }) => identity));
    const plan = known.consumer ? known.plan : (this.directory.planOf(known.tenant) ?? tokenPlan);
    const terms = this.directory.termsOf?.(known.tenant, plan);
    const own = known.own ?? terms?.own;
    return {
      rule,
      key: joinKey(guesses.map(({ key }) => key)),
      plan,
      allowance: allowanceOf(rule, { ...known, plan, own, cycle: known.cycle ?? terms?.cycle }),
      hasOwnNumbers: own?.has(rule.limit.name) || rule.overrides.has(known.consumer ?? ''),
      planIsOpen:
        plan === undefined &&
        rule.plans.size > 0 &&
        this.tokens?.planClaim !== undefined &&
        known.consumer === undefined &&
        (known.tenant ?? known.claims) !== undefined,
      likely: !guesses.some(({ unlikely }) => unlikely),
      isFingerprint: guesses.some((guess) => guess.isFingerprint),
      mayLeak: this.keepsSecrets && guesses.some(({ mayLeak }) => mayLeak),
    };
  }

  private guessesAt(rule: Rule, part: KeyPart, text: string): Guess[] {
    if (text === '') return [];
    if (part.kind === 'global')
      return text.toLowerCase() === GLOBAL_KEY ? [{ key: GLOBAL_KEY }] : [];
    if (part.kind === 'endpoint') return endpointsOf(rule, text);
    const address = addressKeyOf(text, rule);
    if (part.kind === 'ip') return address ? [{ key: address }] : [];
    if (address && isFallbackPart(text)) return [{ key: fallbackPart(address) }];

    const values = mayBeSecret(part)
      ? this.secrets(rule, part, text)
      : this.names(rule, part, text);
    if (address === undefined && text !== GLOBAL_KEY) return values;
    return [
      ...(address ? [{ key: fallbackPart(address) }] : []),
      ...values.map((value) => ({ ...value, unlikely: true })),
    ];
  }

  /** Guesses for values that may be secret: a header, a query parameter, a cookie or a field of the body. */
  private secrets({ keyOptions }: Rule, part: KeyPart, text: string): Guess[] {
    const { fingerprint } = keyOptions;
    if (fingerprint && isFingerprintPart(text)) return [{ key: text }];
    if (!fingerprint && isValuePart(text)) return [{ key: namePart(bare(text)), mayLeak: true }];
    const isHeader = part.kind === 'header';
    const value = isHeader ? toWire(text) : text;
    const lacksScheme = isHeader && part.name === 'authorization' && !/\s/.test(text);
    const isOtherwiseKnown = isValuePart(text) || this.isName(text);
    return (lacksScheme ? [`Bearer ${value}`, value] : [value]).map((sent, i) => ({
      key: keyPartOf(part, sent, keyOptions),
      identity: this.holderOf(text),
      unlikely: i > 0 || isOtherwiseKnown,
      isFingerprint: fingerprint,
      mayLeak: !fingerprint,
    }));
  }

  /** For the kinds whose values are stored in clear. */
  private names({ keyOptions }: Rule, part: KeyPart, text: string): Guess[] {
    const { directory, tokens } = this;
    const { kind, name } = part;
    const value = bare(text);
    const holder = this.holderOf(value);
    const guess = (sent: string, identity?: Identity): Guess[] => [
      { key: keyPartOf(part, sent, keyOptions), identity, mayLeak: !this.isName(sent) },
    ];

    const consumer = holder ?? directory.consumer(value);
    if (kind === 'consumer') return consumer?.consumer ? guess(consumer.consumer, consumer) : [];
    if (kind === 'tenant') {
      const tenant = directory.hasTenant(value) ? value : consumer?.tenant;
      if (tenant !== undefined) return guess(tenant, { tenant });
    }
    if (holder || CREDENTIAL.test(value)) return [];
    if (kind === 'tenant') return tokens?.tenantClaim ? guess(value, { tenant: value }) : [];
    if (kind === 'jwt') {
      const tenant = name === tokens?.tenantClaim ? { tenant: value } : {};
      return guess(value, { ...tenant, claims: { [name]: value } });
    }
    if (kind === 'path') {
      if (isValuePart(text)) return [{ key: namePart(value), mayLeak: !this.isName(value) }];
      return value.startsWith('/') ? [{ key: keyPartOf(part, value, keyOptions) }] : [];
    }
    return kind !== 'host' || HOST.test(value) ? guess(value) : [];
  }

  private isName(text: string): boolean {
    return this.directory.consumer(text) !== undefined || this.directory.hasTenant(text);
  }

  private holderOf(text: string): Identity | undefined {
    return this.directory.holderOf(hashApiKey(Buffer.from(text.replace(/^bearer +/i, ''))));
  }
}

/** The value behind the stored form, `=value`. Other text is the value already. */
function bare(text: string): string {
  return isValuePart(text) ? percentDecode(withoutMark(text)) : text;
}

function addressKeyOf(text: string, { keyOptions: { ipv6Prefix } }: Rule): string | undefined {
  const [, written = '', length] =
    /^([^/]*)(?:\/(\d+))?$/.exec(isFallbackPart(text) ? withoutMark(text) : text) ?? [];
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
