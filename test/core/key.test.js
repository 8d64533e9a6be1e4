import { expect, test } from 'vitest';
import { escapeKeyPart, unescapeKeyPart } from '../../src/core/key.ts';

test.each([1, 1000])(
  'text that is repeated %i times is escaped as it is stored, and comes back',
  (times) => {
    const text = '\ufeffa%3A:|é😀'.repeat(times);
    expect(escapeKeyPart(text)).toBe('\ufeffa%253A%3A%7Cé😀'.repeat(times));
    expect(unescapeKeyPart(escapeKeyPart(text))).toBe(text);
  },
);
