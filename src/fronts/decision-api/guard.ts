import type { Address } from '../../http/address.ts';
import { fieldValue } from '../../http/fields.ts';
import type { Incoming } from '../../transport/incoming.ts';
import { bearerTokenIn, cameThroughProxy, isSecret, mayBeRebound } from '../access.ts';
import { CallError } from './call-error.ts';

/** Decides who may call. A caller who passes may name any key. */
export class Guard {
  // Parsing an address is slow, and nearly every call has the same ones as the last.
  private readonly localPeers = new WeakSet<Address>();
  private safeHost: string | undefined = undefined;

  /** Throws unless the caller may use the API. */
  check(incoming: Incoming, token: string | undefined): void {
    if (token === undefined) {
      this.checkLocal(incoming);
      return;
    }
    const sent = bearerTokenIn(fieldValue(incoming.fields, 'authorization') ?? '');
    if (sent === undefined || !isSecret(sent, token))
      throw new CallError('UNAUTHORIZED', 'Send decisionApi.token as Authorization: Bearer TOKEN.');
  }

  private checkLocal({ request: { peer, authority }, fields: { names } }: Incoming): void {
    if (!this.localPeers.has(peer) && peer.ip.range() === 'loopback') this.localPeers.add(peer);
    if (!this.localPeers.has(peer) || cameThroughProxy(names))
      throw new CallError(
        'LOOPBACK_ONLY',
        'Without decisionApi.token, only this machine is served, and not through a proxy.',
      );
    if (authority !== this.safeHost && mayBeRebound(authority))
      throw new CallError(
        'UNTRUSTED_HOST',
        'Without decisionApi.token, use localhost or an IP address.',
      );
    this.safeHost = authority;
    // A browser sends Origin with every POST, and this port has no page of its own.
    if (names.includes('origin'))
      throw new CallError('CROSS_SITE', 'Web pages may not use this API.');
  }
}
