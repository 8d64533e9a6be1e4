import { METHODS } from 'node:http';
import { unescape as percentDecode } from 'node:querystring';
import { escapeKeyPart, MAX_KEY_LENGTH } from '../core/key.ts';
import { addressKey, NOWHERE, parseAddress } from './address.ts';
import { type Directory, hashApiKey, type Identity } from './credentials.ts';
import { type KeyPart, keyReader } from './identity.ts';
import { effectiveMethod } from './match.ts';
import type { Policy } from './policy.ts';
import { normalHost, PolicyRequest } from './request.ts';
import { type Allowance, allowanceOf, type Rule } from './rule.ts';

/** A stored key that an operator's text may stand for. */
export interface Candidate {
  readonly rule: Rule;
  readonly key: string;
  readonly plan: string | undefined;
  readonly allowance: Allowance;
  /** Whether its plan is whatever its callers' tokens say, which no look-up can know. */
  readonly planIsOpen: boolean;
  /** False for a reading so far-fetched that only usage under its key would bear it out. */
  readonly likely: boolean;
  /** Whether the key is a fingerprint of the text. */
  readonly conceals: boolean;
  /** Whether the key repeats text that may be a secret meant for another limit. */
  readonly reveals: boolean;
}

/** One way to read one part of the text. */
interface Reading {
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

const isSecretKind = ({ kind }: KeyPart): boolean =>
  kind === 'header' || kind === 'query' || kind === 'cookie';

/** Turns what an operator types, or copies from a log, into the keys that requests are charged to. */
export class KeyFinder {
  private readonly directory: Directory;
  private readonly tenants: ReadonlySet<string | undefined>;
  private readonly keepsSecrets: boolean;

  constructor({ directory, rules }: Pick<Policy, 'directory' | 'rules'>) {
    this.directory = directory;
    this.tenants = new Set(Array.from(directory.byName.values(), ({ tenant }) => tenant));
    this.keepsSecrets = rules.some(
      ({ by, keyOptions }) => keyOptions.fingerprint && by.some(isSecretKind),
    );
  }

  /** The likeliest comes first. `tokenPlan` counts only where the policy itself names no plan. */
  candidates(rule: Rule, text: string, tokenPlan: string | undefined): Candidate[] {
    const texts = rule.by.length === 1 ? [text] : text.split('|');
    if (texts.length !== rule.by.length) return [];
    let combinations: Reading[][] = [[]];
    rule.by.forEach((part, i) => {
      const typed = (texts[i] as string).trimStart();
      // A stored value may end in a space.
      const readings = this.readingsOf(rule, part, typed.startsWith('=') ? typed : typed.trim());
      combinations = combinations.flatMap((start) => readings.map((next) => [...start, next]));
    });
    return combinations
      .map((readings) => this.candidateOf(rule, readings, tokenPlan))
      .filter(({ key }) => key.length <= MAX_KEY_LENGTH);
  }

  private candidateOf(rule: Rule, readings: Reading[], tokenPlan: string | undefined): Candidate {
    const known: Identity = Object.assign({}, ...readings.map(({ identity }) => identity));
    const plan = known.consumer
      ? known.plan
      : (this.directory.tenantPlans.get(known.tenant ?? '') ?? tokenPlan);
    return {
      rule,
      key: readings.map(({ key }) => key).join('|'),
      plan,
      allowance: allowanceOf(rule, { ...known, plan }),
      planIsOpen:
        plan === undefined &&
        this.directory.tokens?.planClaim !== undefined &&
        known.consumer === undefined &&
        (known.tenant ?? known.claims) !== undefined,
      likely: !readings.some(({ unlikely }) => unlikely),
      conceals: readings.some(({ conceals }) => conceals),
      reveals: this.keepsSecrets && readings.some(({ unvouched }) => unvouched),
    };
  }

  private readingsOf(rule: Rule, part: KeyPart, text: string): Reading[] {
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

  /** For a header, a query parameter or a cookie. */
  private secrets({ keyOptions }: Rule, { kind, name }: KeyPart, text: string): Reading[] {
    const { fingerprint } = keyOptions;
    if (fingerprint && STORED_FINGERPRINT.test(text)) return [{ key: text }];
    if (!fingerprint && text.startsWith('=')) {
      return [{ key: `=${escapeKeyPart(unmarked(text))}`, unvouched: true }];
    }
    // Queries and cookies are kept as headers are, but a header has one character for each byte.
    const header = kind === 'header' ? name : 'value';
    const value = kind === 'header' ? Buffer.from(text).toString('latin1') : text;
    const lacksScheme = header === 'authorization' && !/\s/.test(text);
    const read = keyReader([{ kind: 'header', name: header }], keyOptions);
    const isOtherwiseKnown = text.startsWith('=') || this.isName(text);
    return (lacksScheme ? [`Bearer ${value}`, value] : [value]).map((sent, i) => ({
      key: read(new PolicyRequest('GET', '/', undefined, NOWHERE, [header, sent]), [])[0] as string,
      identity: this.holderOf(text),
      unlikely: i > 0 || isOtherwiseKnown,
      conceals: fingerprint,
      unvouched: !fingerprint,
    }));
  }

  /** For the kinds whose values are stored in clear. */
  private names({ kind, name }: KeyPart, text: string): Reading[] {
    const { byName, tokens } = this.directory;
    const value = unmarked(text);
    const holder = this.holderOf(value);
    const reading = (stored: string, identity?: Identity): Reading[] => [
      {
        key: `=${escapeKeyPart(stored)}`,
        identity,
        unvouched: !this.isName(stored),
      },
    ];

    const consumer = holder ?? byName.get(value);
    if (kind === 'consumer') return consumer?.consumer ? reading(consumer.consumer, consumer) : [];
    if (kind === 'tenant') {
      const tenant = this.tenants.has(value) ? value : consumer?.tenant;
      if (tenant !== undefined) return reading(tenant, { tenant });
    }
    if (holder || CREDENTIAL.test(value)) return [];
    if (kind === 'tenant') return tokens?.tenantClaim ? reading(value, { tenant: value }) : [];
    if (kind === 'jwt') {
      const tenant = name === tokens?.tenantClaim ? { tenant: value } : {};
      return reading(value, { ...tenant, claims: { [name]: value } });
    }
    if (kind === 'host') return HOST.test(value) ? reading(normalHost(value)) : [];
    return reading(value.toLowerCase());
  }

  private isName(text: string): boolean {
    return this.directory.byName.has(text) || this.tenants.has(text);
  }

  private holderOf(text: string): Identity | undefined {
    return this.directory.byKeyHash.get(hashApiKey(Buffer.from(text.replace(/^bearer +/i, ''))));
  }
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

function endpointsOf({ match }: Rule, text: string): Reading[] {
  const [, word = '', path = ''] = /^(\S+)\s*(.*)$/s.exec(text) ?? [];
  const method = effectiveMethod(word.toUpperCase());
  const pattern = (match.path?.map((each) => each.text) ?? ['']).find(
    (each) => each === path.toLowerCase() || escapeKeyPart(each) === path,
  );
  if (pattern === undefined || !METHODS.includes(method)) return [];
  return [{ key: `${method} ${escapeKeyPart(pattern)}` }];
}
