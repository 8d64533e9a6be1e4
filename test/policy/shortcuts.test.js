// Each quick way through the policy must give what the plain way would.
import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import { expect, test } from 'vitest';
import { parseAddress } from '../../src/http/address.ts';
import { holdsLoosely, likePattern } from '../../src/policy/patterns.ts';
import { normalHost } from '../../src/policy/request.ts';

const textOf = (units, maxLength) => fc.string({ unit: fc.constantFrom(...units), maxLength });
const RUNS = { seed: 1, numRuns: 5000 };

test('a list of patterns takes a value just when one of them takes it, or a part of it', () => {
  const units = [...'aA,; .(\\[|Σσςİ😀', 'a long run of text'];
  const regex = { text: 'regex ^A', test: (value) => value.startsWith('A') };
  const wanted = fc.oneof(
    { weight: 6, arbitrary: textOf([...units, '*', '*', '*', '*'], 4).map(likePattern) },
    { weight: 3, arbitrary: textOf(units, 2) },
    fc.constant(regex),
  );
  let taken = 0;
  function agrees(sent, list) {
    const takes = (each, part) =>
      typeof each === 'string' ? each.toLowerCase() === part.toLowerCase() : each.test(part);
    const parts = [sent, ...sent.split(/[,;]/).map((part) => part.trim())];
    const expected = list.some((each) => parts.some((part) => takes(each, part)));
    if (expected) taken++;
    return holdsLoosely(sent, list) === expected;
  }
  fc.assert(fc.property(textOf(units, 8), fc.array(wanted, { maxLength: 4 }), agrees), RUNS);
  expect(taken).toBeGreaterThan(500);
});

test('a list may have 50,000 patterns', () => {
  const list = Array.from({ length: 50_000 }, (_, i) =>
    likePattern(`*${(i * 7919).toString(36)}-Bot*`),
  );
  expect(holdsLoosely(`Mozilla/5.0 (${(49_999 * 7919).toString(36)}-bot)`, list)).toBe(true);
  expect(holdsLoosely('Mozilla/5.0 (X11; Linux)', list)).toBe(false);
});

test('a dotted address is read as ipaddr.js reads it, unless it has an unusual form', () => {
  const octet = fc.oneof({ weight: 9, arbitrary: fc.nat(270) }, fc.constantFrom('', '01', '0x1'));
  function agrees(octets) {
    const text = octets.join('.');
    const isUsual = ipaddr.IPv4.isValidFourPartDecimal(text);
    expect(parseAddress(text)).toEqual(isUsual ? { ip: ipaddr.parse(text), text } : undefined);
  }
  fc.assert(fc.property(fc.array(octet, { minLength: 3, maxLength: 5 }), agrees), RUNS);
});

test.each([
  ['API.example.com', 'api.example.com'],
  ['example.com.', 'example.com'],
  ['example.com.:8080', 'example.com'],
  ['example.com:', 'example.com'],
  ['[::1]:80', '[::1]'],
  ['[::1]', '[::1]'],
])('the host of %s is %s', (authority, host) => {
  expect(normalHost(authority)).toBe(host);
});
