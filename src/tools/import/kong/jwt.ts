import { createPublicKey } from 'node:crypto';
import { LEAST_SECRET_BYTES } from '../../../config/jwt-schema.ts';
import { Variable } from '../draft.ts';
import type { Findings } from '../findings.ts';
import { oneOrAll } from '../selection/written-match.ts';
import type { Consumer, Declared, Plugin } from './declared.ts';
import { type Entity, isTemplate } from './entity.ts';
import { credentialProblem } from './fields.ts';

const claimOf = ({ config }: Plugin): string => config.text('key_claim_name') ?? 'iss';

export function whyJwtIsLeftOut(plugins: readonly Plugin[]): string | undefined {
  if (plugins.some(({ name }) => name === 'key-auth'))
    return 'jwt is not imported beside key-auth, whose routes a token would open';
  const claims = new Set(plugins.filter(({ name }) => name === 'jwt').map(claimOf));
  return claims.size > 1 ? 'jwt is not imported where key_claim_name varies' : undefined;
}

/**
 * Kong's jwt plugin. A token names one of `jwt_secrets` in a claim or in its header, and belongs to
 * the consumer who has that secret. Each secret becomes a signer.
 */
export class Jwt {
  /** The claim that names a token's signer. */
  readonly claim: string;
  /** The environment variables that must hold the secrets. */
  readonly variables = new Set<string>();
  private readonly signers: Record<string, unknown>[] = [];
  private readonly names = new Map<Consumer, string[]>();

  /** Undefined if the file has no such plugin, or one that a policy cannot stand in for. */
  static of({ plugins, consumers }: Declared, findings: Findings): Jwt | undefined {
    const instances = plugins.filter(({ name }) => name === 'jwt');
    const [first] = instances;
    if (!first || whyJwtIsLeftOut(plugins)) return undefined;
    return new Jwt(first, instances, consumers.items, findings);
  }

  private constructor(
    first: Plugin,
    private readonly instances: readonly Plugin[],
    consumers: readonly Consumer[],
    private readonly findings: Findings,
  ) {
    this.claim = claimOf(first);
    for (const consumer of consumers) {
      this.names.set(
        consumer,
        consumer.jwtSecrets.flatMap((each) => this.addSigner(each, consumer)),
      );
    }
    if (consumers.every(({ jwtSecrets }) => jwtSecrets.length === 0)) {
      findings.note(
        first.entity.place,
        'the file has no jwt_secrets, so no token is valid: if Kong has them from elsewhere, add them to jwt.signers',
      );
    }
    this.reportPlaces();
    this.reportChecks();
  }

  signersOf(consumer: Consumer): readonly string[] {
    return this.names.get(consumer) ?? [];
  }

  /** The policy's `jwt`. A match cannot name a claim, so a signer with limits of its own is a tenant. */
  settings(matchesSigners: boolean): Record<string, unknown> {
    const required = ['exp', 'nbf'].filter(
      (claim) => this.lacking(claim).length < this.instances.length,
    );
    return {
      signerClaim: this.claim,
      tenantClaim: matchesSigners ? this.claim : undefined,
      requiredClaims: required.length > 0 ? oneOrAll(required) : undefined,
      signers: this.signers,
    };
  }

  private addSigner(credential: Entity, consumer: Consumer): string[] {
    const name = credential.text('key');
    if (!name || isTemplate(name)) {
      this.findings.lose(
        credential.place,
        `the key of a jwt secret of ${consumer.name} is not in the file: add it to jwt.signers`,
      );
      return [];
    }
    const unknown = credentialProblem(credential, 'jwt_secret', consumer);
    if (unknown) {
      this.findings.lose(
        credential.place,
        `a jwt secret of ${consumer.name} is left out, as ${unknown}: to let it in, add it to jwt.signers`,
      );
      return [];
    }
    const algorithm = credential.text('algorithm') ?? 'HS256';
    const key = algorithm.startsWith('HS')
      ? { secret: this.secretOf(credential, consumer) }
      : this.publicKeyOf(credential, consumer);
    if (!key) return [];
    this.signers.push({ name, algorithm, ...key });
    return [name];
  }

  /** No message may repeat a secret. */
  private secretOf(credential: Entity, { name }: Consumer): Variable {
    const stem = `JWT_SECRET_${name.toUpperCase().replace(/\W+/g, '_')}`;
    let variable = stem;
    for (let i = 2; this.variables.has(variable); i++) variable = `${stem}_${i}`;
    this.variables.add(variable);

    const { place } = credential;
    const secret = credential.text('secret');
    this.findings.note(place, `the secret of ${name} is not printed: set ${variable} to it`);
    if (this.instances.some(({ config }) => config.flag('secret_is_base64'))) {
      this.findings.lose(
        place,
        `a policy has no secret_is_base64: ${variable} must be the decoded secret, which must be text`,
      );
    } else if (secret && !isTemplate(secret) && Buffer.byteLength(secret) < LEAST_SECRET_BYTES) {
      this.findings.lose(
        place,
        `the secret of ${name} has under ${LEAST_SECRET_BYTES} bytes, which Weirgate refuses: issue a longer one`,
      );
    }
    return new Variable(variable);
  }

  private publicKeyOf(credential: Entity, { name }: Consumer): { publicKey: string } | undefined {
    try {
      // Kong takes a private key here too, and only its public half may be printed.
      const key = createPublicKey(credential.text('rsa_public_key') ?? '');
      return { publicKey: key.export({ type: 'spki', format: 'pem' }).toString() };
    } catch {
      this.findings.lose(
        credential.place,
        `the rsa_public_key of ${name} is no PEM key: add the key to jwt.signers`,
      );
      return undefined;
    }
  }

  private reportPlaces(): void {
    const bearerOnly = 'Weirgate reads a token only from Authorization';
    for (const { config, entity } of this.instances) {
      const others = [
        ...config.texts('header_names').filter((name) => name.toLowerCase() !== 'authorization'),
        ...config.texts('cookie_names'),
        ...config.texts('uri_param_names').filter((name) => name !== 'jwt'),
      ];
      if (others.length > 0)
        this.findings.lose(
          entity.place,
          `${bearerOnly}, so one in ${others.join(', ')} counts as none`,
        );
    }
    const byDefault = this.instances.find(
      ({ config }) =>
        !config.has('uri_param_names') || config.texts('uri_param_names').includes('jwt'),
    );
    if (byDefault)
      this.findings.note(byDefault.entity.place, `${bearerOnly}, and Kong also took ?jwt=`);
  }

  private reportChecks(): void {
    for (const claim of ['exp', 'nbf']) {
      const lacking = this.lacking(claim);
      const [lax] = lacking;
      if (!lax) continue;
      if (lacking.length < this.instances.length) {
        this.findings.lose(
          lax.entity.place,
          `a token needed no ${claim} here, and now it needs one on every route`,
        );
      }
      if (claim === 'exp')
        this.findings.note(
          lax.entity.place,
          'Kong took expired tokens here, and Weirgate does not',
        );
    }
  }

  private lacking(claim: string): Plugin[] {
    return this.instances.filter(({ config }) => !config.texts('claims_to_verify').includes(claim));
  }
}
