// Tokens such as an identity provider gives.
import { createHmac, generateKeyPairSync, sign } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { benchFile } from '../lib/processes.js';

export const SECRET = 'a secret of the benchmark, of over 32 bytes';
export const ISSUED_FOR = { issuer: 'https://auth.example.com/', audience: 'my-api' };

const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');

function unsigned(alg, user, serial) {
  const { issuer: iss, audience: aud } = ISSUED_FOR;
  const claims = { iss, aud, sub: `user-${user}`, jti: `${serial}`, iat: 1.7e9, exp: 4e9 };
  return `${encode({ alg, typ: 'JWT' })}.${encode({ ...claims, scope: 'read write' })}`;
}

let issued = 0;

/** A token that has not been seen before, for one of 50,000 users. */
export function newHs256Token() {
  const text = unsigned('HS256', Math.floor(Math.random() * 50_000), issued++);
  return `${text}.${createHmac('sha256', SECRET).update(text).digest('base64url')}`;
}

/** A public key, and a token for each user. Signing takes half a minute, so they are kept on disk. */
export async function rs256Tokens(count) {
  const file = benchFile(`../node_modules/.cache/weirgate-bench/rs256-${count}.json`);
  if (!existsSync(file)) {
    const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
    const tokens = await Promise.all(
      Array.from({ length: count }, async (_, user) => {
        const text = unsigned('RS256', user, user);
        const signature = await promisify(sign)('sha256', Buffer.from(text), privateKey);
        return `${text}.${signature.toString('base64url')}`;
      }),
    );
    const pem = publicKey.export({ type: 'spki', format: 'pem' });
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, JSON.stringify({ pem, tokens }));
  }
  return JSON.parse(readFileSync(file, 'utf8'));
}
