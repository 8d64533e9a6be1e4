import { expect, test } from 'vitest';
import { sha256Base64url as offNode } from '../../src/core/sha256.ts';
import { sha256Base64url as onNode } from '../../src/core/sha256-node.ts';

test('a digest is the same on Node and off it', () => {
  for (let length = 0; length < 300; length++) {
    const bytes = Uint8Array.from({ length }, (_, i) => i * 7919 + length);
    expect(offNode(bytes), `${length} bytes`).toBe(onNode(bytes));
  }
});
