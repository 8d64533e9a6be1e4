import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonError, JsonScanner, NOTHING_WITHIN } from '../../src/metering/json-scanner.ts';

function scan(...pieces) {
  const found = [];
  const scanner = new JsonScanner({
    wants: () => 1000,
    value: (path, text) => found.push([[...path], text]),
  });
  for (const piece of pieces) scanner.push(Buffer.from(piece));
  scanner.end();
  return found;
}

function valuesIn(value, path = []) {
  if (value === null) return [[path, '']];
  if (Array.isArray(value)) return value.flatMap((each) => valuesIn(each, path));
  if (typeof value !== 'object') return [[path, `${value}`]];
  return [
    [path, ''],
    ...Object.entries(value).flatMap(([key, each]) => valuesIn(each, [...path, key])),
  ];
}

test('it finds the values that JSON.parse does, however the text is cut', () => {
  const agrees = (value, indent) => {
    const text = JSON.stringify(value, null, indent);
    const expected = valuesIn(JSON.parse(text));
    expect([scan(text), scan(...Array.from(Buffer.from(text), (byte) => [byte]))]).toEqual([
      expected,
      expected,
    ]);
  };
  fc.assert(fc.property(fc.jsonValue({ stringUnit: 'binary' }), fc.nat(1), agrees), {
    seed: 1,
    numRuns: 1000,
  });
});

test('what is ruled out changes neither the rest nor what counts as malformed', () => {
  function outermost(pieces, within) {
    const found = [];
    const scanner = new JsonScanner({
      wants: ([key]) => (key === 'a' ? within : 1000),
      value: (path, text) => found.push([[...path], text]),
      span: (path, depth, ...place) => depth < 2 && path.length === depth && found.push(place),
    });
    try {
      for (const piece of pieces) scanner.push(Buffer.from(piece));
      scanner.end();
      return found;
    } catch (error) {
      return error.message;
    }
  }
  const agrees = (value, at, damage) => {
    const inner = JSON.stringify(value).replaceAll('\\', '');
    const cut = at % inner.length;
    const text = `{"b":1,"a":[${inner.slice(0, cut)}${damage}${inner.slice(cut)}],"c":{"d":"e"}}`;
    const expected = outermost([text], 0);
    expect(outermost([text], NOTHING_WITHIN)).toEqual(expected);
    expect(outermost(text, NOTHING_WITHIN)).toEqual(expected);
  };
  const damages = fc.constantFrom('', '', '', ...'"{}[],: x');
  fc.assert(fc.property(fc.jsonValue(), fc.nat(), damages, agrees), { seed: 1, numRuns: 2000 });
});

test.each([
  '{"a":1',
  '{"a" 1}',
  "{'a':1}",
  '{"a":1}}',
  '/**/{}',
  '{"a":"\\x"}',
  '[1 2]',
  '['.repeat(129),
])('%j is an error', (text) => {
  expect(() => scan(text)).toThrow(JsonError);
});
