import type { Findings } from '../findings.ts';
import type { Choices } from '../selection/choices.ts';
import { ALWAYS, type Condition, methodIn, where } from '../selection/condition.ts';
import { is } from '../selection/pattern.ts';
import type { Consumer, Declared, Plugin, Route } from './declared.ts';
import { Jwt } from './jwt.ts';
import { runsBefore } from './ordering.ts';
import { Instances, reaches } from './precedence.ts';

const OTHER_AUTH =
  /^(jwt|jwt-signer|(basic|hmac|ldap|mtls|vault|header-cert)-auth(-advanced)?|key-auth-enc|oauth2(-introspection)?|openid-connect|oidc|saml|session)$/;

export const ANONYMOUS = where('caller', [is('anonymous')]);

/** Who is calling, as Kong sees it on one route. */
export type Caller = 'holder' | 'anonymous' | 'nobody';

/** Which routes need a key, and who holds one. Under the jwt plugin, a token is the key. */
export class Access {
  readonly jwt: Jwt | undefined;
  /** The one plugin for signing in that the policy stands in for. */
  readonly plugin: 'jwt' | 'key-auth';
  /** The instances of that plugin. */
  readonly instances: readonly Plugin[];
  /** Whether a match may single out the holders of some keys or tokens. */
  namesHolders = false;
  private readonly conditions = new Map<string, Condition>();
  private readonly auth: Instances;
  private readonly otherAuth: readonly Plugin[];

  constructor(
    private readonly declared: Declared,
    findings: Findings,
  ) {
    this.jwt = Jwt.of(declared, findings);
    this.plugin = this.jwt ? 'jwt' : 'key-auth';
    this.instances = declared.plugins.filter(({ name }) => name === this.plugin);
    this.auth = new Instances(this.instances);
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

  /** Such a limiter knows no consumer, and also counts the requests that then fail to sign in. */
  runsBeforeSignIn(limiter: Plugin, route: Route): boolean {
    const signIn = this.auth.for(route);
    return signIn !== undefined && runsBefore(limiter, signIn);
  }

  /**
   * Splits a route's requests by who sends them. `apart` are the consumers who may fare otherwise
   * than other holders of keys. Those whose choices end in the same outcome are taken together.
   */
  byCaller<Outcome>(
    route: Route,
    apart: readonly Consumer[],
    choicesFor: (caller: Caller, consumer?: Consumer) => Choices<Outcome>,
  ): Choices<Outcome> {
    if (!this.readsKeys(route)) return choicesFor('nobody');
    const groups = new Map<Outcome | undefined, Consumer[]>();
    for (const consumer of apart.filter((each) => this.credentialCount(each) > 0)) {
      const outcome = choicesFor('holder', consumer).at(-1)?.outcome;
      if (!groups.get(outcome)?.push(consumer)) groups.set(outcome, [consumer]);
    }
    const only = (condition: Condition, caller: Caller, consumer?: Consumer): Choices<Outcome> =>
      choicesFor(caller, consumer).map(({ when, outcome }) => ({
        when: [...condition, ...when],
        outcome,
      }));
    const anonymous = this.anonymousOn(route);
    return [
      ...(this.skipsPreflights(route) ? only(methodIn(['OPTIONS']), 'nobody') : []),
      ...(anonymous ? only(ANONYMOUS, 'anonymous', anonymous) : []),
      ...[...groups.values()].flatMap((group) => only(this.among(group), 'holder', group[0])),
      ...only(ALWAYS, 'holder'),
    ];
  }

  /** One object for each set of names, so that long lists need not be compared. */
  private among(group: readonly Consumer[]): Condition {
    this.namesHolders = true;
    const names = group.flatMap((consumer) => this.jwt?.signersOf(consumer) ?? consumer.name);
    const id = JSON.stringify(names);
    const condition =
      this.conditions.get(id) ??
      where(
        this.jwt ? 'tenant' : 'consumer',
        names.map((name) => is(name)),
      );
    this.conditions.set(id, condition);
    return condition;
  }
}
