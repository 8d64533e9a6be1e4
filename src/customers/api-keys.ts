import { randomBytes } from 'node:crypto';
import { KEY_PREFIX } from '../policy/key-places.ts';

export const newApiKey = (): string => KEY_PREFIX + randomBytes(32).toString('base64url');

/** What a key is called where it is listed or revoked. */
export const keyIdOf = (hash: string): string => hash.slice(0, 12);
