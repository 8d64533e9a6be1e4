// `#sha256` off Node. package.json gives Node sha256-node.ts instead, which is several times as fast.
import { sha256 } from '@noble/hashes/sha2.js';
import { bytesToHex } from '@noble/hashes/utils.js';

export const sha256Hex = (bytes: Uint8Array): string => bytesToHex(sha256(bytes));

/** In base64url, without padding. Text counts as UTF-8. */
export function sha256Base64url(data: Uint8Array | string): string {
  const bytes = typeof data === 'string' ? new TextEncoder().encode(data) : data;
  const base64 = btoa(String.fromCharCode(...sha256(bytes)));
  return base64.replaceAll('+', '-').replaceAll('/', '_').replace('=', '');
}
