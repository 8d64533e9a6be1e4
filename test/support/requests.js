import { parseAddress } from '../../src/http/address.ts';

/** A request as a front hands it to `policy.evaluate`. */
export function sentRequest(
  target,
  { method = 'GET', host = 'api.test', ip = '192.0.2.1', headers = [] } = {},
) {
  return { method, target, authority: host, peer: parseAddress(ip), rawHeaders: headers };
}
