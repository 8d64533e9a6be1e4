// Decides whether to believe a Bearer token: chooses its key, then checks its signature and claims.
import { createSecretKey, hash, type KeyObject } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Observer } from '../core/observer.ts';
import type { Claims, Tokens } from '../policy/directory.ts';
import { type ClaimRules, faultInClaims, type Jwt, parseJwt, type TokenFault } from './jwt.ts';
import { keySetAt } from './key-set.ts';
import { SIGNING_ALGORITHMS } from './signatures.ts';

/** One of several parties, each of which signs with its own key and by one algorithm. */
export interface Signer {
  readonly algorithm: string;
  readonly key: string | KeyObject;
}

export interface Signers {
  /** The claim, or else the field of the header, in which a token names its signer. */
  readonly claim: string;
  readonly byName: ReadonlyMap<string, Signer>;
}

export interface TokenOptions
  extends ClaimRules,
    Partial<Pick<Tokens, 'tenantClaim' | 'planClaim'>> {
  /** A shared secret, the URL of a JWKS, a public key, or a key for each signer. */
  readonly keys: string | URL | KeyObject | Signers;
}

// A token whose key is withdrawn is believed for this much longer at most.
const REMEMBER_MS = 60_000;
const REMEMBERED_BYTES = 2 ** 25;
// Remembering costs about as much as an HMAC. This way a token in use is soon known, and one-offs stay cheap.
const HMACS_FOR_EACH_REMEMBERED = 16;

/** Roughly what a digest, its place in the cache and the parsed claims take. */
const bytesToRemember = ({ signed }: Jwt): number => 160 + 2 * signed.length;

/** Undefined if the signature is good. */
type SignatureFault = TokenFault | undefined;
type SignatureCheck = (jwt: Jwt) => SignatureFault | Promise<SignatureFault>;

function checkWithKey(given: string | KeyObject): SignatureCheck {
  const key = typeof given === 'string' ? createSecretKey(given, 'utf8') : given;
  const faultOf = (isValid: boolean): SignatureFault => (isValid ? undefined : 'signature');
  return (jwt) => {
    // The caller chooses the algorithm, and must not have a public key taken for a secret.
    const algorithm = SIGNING_ALGORITHMS.get(jwt.header.alg);
    if (!algorithm?.suits(key)) return 'algorithm';
    const isValid = algorithm.verify(jwt, key);
    return isValid instanceof Promise ? isValid.then(faultOf) : faultOf(isValid);
  };
}

function checkWithKeySet(url: URL): SignatureCheck {
  const keySet = keySetAt(url);
  return async (jwt) => {
    const keys = await keySet.keysFor(jwt.header);
    if (typeof keys === 'string') return keys;
    let fault: SignatureFault = 'signature';
    for (const key of keys) {
      fault = await checkWithKey(key)(jwt);
      if (fault === undefined) break;
    }
    return fault;
  };
}

const signerNamedIn = ({ claims, header }: Jwt, claim: string): unknown =>
  Object.hasOwn(claims, claim) ? claims[claim] : header[claim];

function checkWithSigners({ claim, byName }: Signers): SignatureCheck {
  const checks = new Map<unknown, SignatureCheck>();
  for (const [name, { algorithm, key }] of byName) {
    const check = checkWithKey(key);
    checks.set(name, (jwt) => (jwt.header.alg === algorithm ? check(jwt) : 'algorithm'));
  }
  return (jwt) => {
    const check = checks.get(signerNamedIn(jwt, claim));
    return check ? check(jwt) : 'unknown_key';
  };
}

/** Remembers good tokens, since a public key's check costs more than a whole request. */
export class TokenVerifier implements Tokens {
  readonly tenantClaim: string | undefined;
  readonly planClaim: string | undefined;
  private readonly signerClaim: string | undefined;
  private readonly checkSignature: SignatureCheck;
  /** By the token's digest, which takes far less room than the token. */
  private readonly verified = new LRUCache<string, Claims>({
    ttl: REMEMBER_MS,
    maxSize: REMEMBERED_BYTES,
  });
  private hmacs = 0;

  constructor(private readonly options: TokenOptions) {
    const { keys } = options;
    this.tenantClaim = options.tenantClaim;
    this.planClaim = options.planClaim;
    if (typeof keys === 'object' && 'byName' in keys) {
      this.signerClaim = keys.claim;
      this.checkSignature = checkWithSigners(keys);
    } else {
      this.checkSignature = keys instanceof URL ? checkWithKeySet(keys) : checkWithKey(keys);
    }
  }

  verify(token: string, observer: Observer = {}): Claims | undefined | Promise<Claims | undefined> {
    const digest = hash('sha256', token, 'binary');
    const known = this.verified.get(digest);
    if (known) {
      const lapse = faultInClaims(known, this.options);
      return lapse === undefined ? known : refuse(lapse, observer);
    }
    const jwt = parseJwt(token);
    if (jwt === undefined) return refuse('malformed', observer);
    const fault = this.checkSignature(jwt);
    if (fault instanceof Promise)
      return fault.then((found) => this.remember(digest, jwt, this.claimsOf(jwt, found, observer)));
    const claims = this.claimsOf(jwt, fault, observer);
    const isDue = ++this.hmacs % HMACS_FOR_EACH_REMEMBERED === 0;
    return isDue ? this.remember(digest, jwt, claims) : claims;
  }

  private remember(digest: string, jwt: Jwt, claims: Claims | undefined): Claims | undefined {
    if (claims) this.verified.set(digest, claims, { size: bytesToRemember(jwt) });
    return claims;
  }

  private claimsOf(jwt: Jwt, ofSignature: SignatureFault, observer: Observer): Claims | undefined {
    const fault = ofSignature ?? faultInClaims(jwt.claims, this.options);
    if (fault !== undefined) return refuse(fault, observer);
    const { signerClaim } = this;
    if (signerClaim === undefined) return jwt.claims;
    // A limit by this claim then counts each signer, even one that is named in the header.
    return { ...jwt.claims, [signerClaim]: signerNamedIn(jwt, signerClaim) };
  }
}

function refuse(fault: TokenFault, observer: Observer): undefined {
  observer.badToken?.(fault);
  return undefined;
}
