// `#sha256` on Node. Other runtimes get sha256.ts, which gives the same digests.
import { hash } from 'node:crypto';

/** In base64url, without padding. Text counts as UTF-8. */
export const sha256Base64url = (data: Uint8Array | string): string =>
  hash('sha256', data, 'base64url');

export const sha256Hex = (bytes: Uint8Array): string => hash('sha256', bytes, 'hex');
