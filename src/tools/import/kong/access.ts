import { hashApiKey } from '../../../policy/identity.ts';
import type { DraftLimit } from '../draft.ts';
import type { Findings } from '../findings.ts';
import { always, type Choices, chain } from '../selection/choices.ts';
import { methodIn, where } from '../selection/condition.ts';
import { is } from '../selection/pattern.ts';
import { scopeOf } from '../selection/scope.ts';
import { oneOrAll } from '../selection/written-match.ts';
import type { Consumer, Declared, Plugin, Route } from './declared.ts';
import { isTemplate } from './entity.ts';
import { Jwt } from './jwt.ts';
import { Instances, reaches } from './precedence.ts';
import type { Way } from './router.ts';

const OTHER_AUTH =
  /^(jwt|jwt-signer|(basic|hmac|ldap|mtls|vault|header-cert)-auth(-advanced)?|key-auth-enc|oauth2(-introspection)?|openid-connect|oidc|saml|session)$/;

export const ANONYMOUS = where('caller', [is('anonymous')]);

/** Which routes need a key, and who holds one. Under the jwt plugin, a token is the key. */
export class Access {
  readonly jwt: Jwt | undefined;
  /** The one plugin for signing in that the policy stands in for. */
  readonly plugin: 'jwt' | 'key-auth';
  private readonly auth: Instances;
  private readonly otherAuth: readonly Plugin[];

  constructor(
    private readonly declared: Declared,
    private readonly findings: Findings,
  ) {
    this.jwt = Jwt.of(declared, findings);
    this.plugin = this.jwt ? 'jwt' : 'key-auth';
    this.auth = new Instances(declared.plugins.filter(({ name }) => name === this.plugin));
    this.otherAuth = declared.plugins.filter(
      ({ name }) => name !== this.plugin && OTHER_AUTH.test(name),
    );
  }

  /** How many keys or signers the consumer has. */
  credentialCount(consumer: Consumer): number {
    return (this.jwt?.signersOf(consumer) ?? consumer.credentials).length;
  }

  /** On any other route, Kong knows no consumer even if a key is sent. */
  readsKeys(route: Route): boolean {
    return this.auth.for(route) !== undefined;
  }

  /** The consumer that a caller without a valid key is taken for. */
  anonymousOn(route: Route): Consumer | undefined {
    const config = this.auth.for(route)?.config;
    return config?.text('anonymous')
      ? this.declared.consumers.namedBy(config, 'anonymous')
      : undefined;
  }

  skipsPreflights(route: Route): boolean {
    return this.auth.for(route)?.config.flag('run_on_preflight') === false;
  }

  /** A plugin that finds the route's consumers in a way that is not imported. */
  otherAuthOn(route: Route): Plugin | undefined {
    return this.otherAuth.find((plugin) => reaches(plugin, route));
  }

  /** The settings that ask for a key. Where `public` cannot list the open routes, a closed limit does it. */
  closing(ways: Choices<Way | undefined>): {
    settings: Record<string, unknown>;
    limits: DraftLimit[];
  } {
    if (this.auth.all.length === 0) return { settings: {}, limits: [] };
    const apiKeyIn = this.jwt ? undefined : oneOrAll(this.keyPlaces());
    const isOpen = chain(ways, (way): Choices<boolean> => {
      if (!way) return always(false);
      if (!this.readsKeys(way.route) || this.anonymousOn(way.route)) return always(true);
      const preflights = this.skipsPreflights(way.route)
        ? [{ when: methodIn(['OPTIONS']), outcome: true }]
        : [];
      return [...preflights, ...always(false)];
    });
    if (isOpen.slice(0, -1).every(({ outcome }) => outcome))
      return { settings: { apiKeyIn }, limits: [] };
    const open = scopeOf(isOpen, false, 'exact');
    if (!open || (open.isExact && open.keys.match && !open.keys.except)) {
      return {
        settings: { apiKeyIn, unknownCallers: 'refuse', public: open?.keys.match },
        limits: [],
      };
    }
    const closed = scopeOf(
      chain(isOpen, (isFree) =>
        isFree ? always(false) : [{ when: ANONYMOUS, outcome: true }, ...always(false)],
      ),
      false,
    );
    const place = this.auth.all[0]?.entity.place ?? '';
    if (!closed?.isExact)
      this.findings.note(place, 'key-required asks for a key on some routes that were open');
    this.findings.note(
      place,
      'the limit key-required stands in for this, and answers 403 in place of 401',
    );
    const origin = `${this.plugin} at ${place}: no request passes here without a ${this.jwt ? 'token' : 'key'}`;
    const limit = {
      name: 'key-required',
      origin,
      settings: { rate: '0/s', ...closed?.keys },
      refusal: {},
    };
    return { settings: { apiKeyIn }, limits: [limit] };
  }

  /** The hashes of each consumer's keys. No message may repeat a key. */
  hashes(): Map<Consumer, string[]> {
    // A key would open the routes that need a token.
    if (this.jwt) return new Map();
    const seen = new Set<string>();
    const hashesOf = ({ name, credentials }: Consumer): string[] =>
      credentials.flatMap((credential) => {
        const key = credential.text('key');
        if (!key || isTemplate(key)) {
          this.findings.lose(
            credential.place,
            `a key of ${name} is not in the file: hash it with weirgate key --stdin`,
          );
          return [];
        }
        const hash = `sha256:${hashApiKey(Buffer.from(key))}`;
        if (seen.has(hash)) credential.refuse('key', 'this key is in the file twice');
        if (credential.number('ttl'))
          this.findings.note(credential.place, `this key of ${name} no longer expires`);
        seen.add(hash);
        return [hash];
      });
    const holders = this.declared.consumers.items.filter(
      ({ credentials }) => credentials.length > 0,
    );
    return new Map(holders.map((consumer) => [consumer, hashesOf(consumer)]));
  }

  private keyPlaces(): string[] {
    const lists = this.auth.all.map(({ config, entity: { place } }) => {
      if (config.flag('hide_credentials'))
        this.findings.note(place, 'hide_credentials is left out, so the upstream gets the key');
      if (config.flag('key_in_body'))
        this.findings.note(place, 'Weirgate reads no key from a body');
      const names = config.has('key_names') ? config.texts('key_names') : ['apikey'];
      const kinds = ['header', 'query'].filter((kind) => config.flag(`key_in_${kind}`) !== false);
      return kinds.flatMap((kind) => names.map((name) => `${kind}:${name}`));
    });
    const places = [...new Set(lists.flat())];
    const narrower = this.auth.all[lists.findIndex(({ length }) => length < places.length)];
    if (narrower)
      this.findings.note(
        narrower.entity.place,
        `every route now takes a key in ${places.join(', ')}`,
      );
    return places;
  }
}
