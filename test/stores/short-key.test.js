import { hash } from 'node:crypto';
import { expect, test } from 'vitest';
import { shortKey } from '../../src/stores/short-key.ts';

test('a long key of any length has the digest that state folders hold', () => {
  let key = '\ud800'.padEnd(64, 'k');
  while (key.length < 1100) {
    key += String.fromCharCode((key.length * 7919) % 0x10000);
    const digest = hash('sha256', Buffer.from(key, 'utf16le'), 'base64url');
    expect(shortKey(key)).toBe(`\0#${digest.slice(0, 22)}`);
  }
});
