import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { policyFromFlags } from '../../src/config/load.ts';
import { percentDecode, toWire } from '../../src/core/text.ts';
import { FieldCollector, MAX_FIELD_LENGTH } from '../../src/policy/body-fields.ts';
import { queryFieldsOf } from '../../src/policy/fields.ts';
import { MAX_HEAD_PARTS, MAX_PATHS } from '../../src/policy/head-limits.ts';
import { matchAny, matchesRoute } from '../../src/policy/match.ts';
import { MatchIndex } from '../../src/policy/match-index.ts';
import { mostSpellingsOf, readingsOf } from '../../src/policy/paths.ts';
import { destinationOf } from '../../src/policy/routes.ts';
import { seededDraws } from '../support/random.js';
import { sentRequest } from '../support/requests.js';

const policyOf = (limits, more) => policyFromFlags({ upstream: 'http://up', limits, ...more });
const listOf = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const textFrom = (draw, pieces, most) =>
  listOf(draw(most), () => pieces[draw(pieces.length)]).join('');
// This one character is 18 once it is normalised.
const LIGATURE = '\ufdfa';

/** How often `work` normalises text. */
function normalisationsIn(work) {
  const spy = vi.spyOn(String.prototype, 'normalize');
  onTestFinished(() => spy.mockRestore());
  work();
  return spy.mock.calls.length;
}

describe('a body', () => {
  test('has the name of a long list folded once', () => {
    const fields = new FieldCollector(['username']);
    const name = LIGATURE.repeat(16);
    const scan = () => {
      for (let i = 0; i < 520_000; i++) if (!fields.wants(name)) fields.add(name, '0');
    };
    expect(normalisationsIn(scan)).toBe(1);
  });

  test.each([
    ['one value', ['a'.repeat(MAX_FIELD_LENGTH)], true],
    ['a value that is repeated', listOf(3, () => 'a'.repeat(MAX_FIELD_LENGTH)), true],
    ['two values together', ['a'.repeat(MAX_FIELD_LENGTH), 'b'], false],
    ['a value once it is normalised', [LIGATURE.repeat(MAX_FIELD_LENGTH / 16)], false],
  ])("is held to a field's length in %s", (_, values, isKnown) => {
    const fields = new FieldCollector(['username']);
    for (const value of values) fields.add('username', value);
    expect(fields.knows('username')).toBe(isKnown);
  });
});

describe('a head', () => {
  const policy = policyOf({ all: { rate: '1/s' } });
  const faultOf = (target, ...headers) => policy.evaluate(sentRequest(target, { headers })).fault;

  // The path's first slash is one part, and a header's line is another.
  test.each([
    ['fields of a query', (parts) => [`/?${'a&'.repeat(parts - 1)}`]],
    ['fields between semicolons', (parts) => [`/?${';'.repeat(parts - 1)}`]],
    ['segments', (parts) => ['/a'.repeat(parts)]],
    ['header lines', (parts) => ['/', ...listOf(parts - 1, () => ['a', '']).flat()]],
    ['cookies', (parts) => ['/', 'Cookie', 'a=b; '.repeat(parts - 2)]],
    ['addresses', (parts) => ['/', 'X-Forwarded-For', '10.0.0.1,'.repeat(parts - 2)]],
    ['words', (parts) => ['/', 'X-Forwarded-Host', 'a '.repeat(parts - 2)]],
  ])('may have only so many %s', (_, headOf) => {
    expect(faultOf(...headOf(MAX_HEAD_PARTS))).toBeUndefined();
    expect(faultOf(...headOf(MAX_HEAD_PARTS + 1))).toBe('TOO_MANY_VALUES');
  });

  test('may name only so many paths', () => {
    const asking = (count) => listOf(count, (i) => ['X-Original-URL', `/${i}`]).flat();
    expect(faultOf('/', ...asking(MAX_PATHS - 1))).toBeUndefined();
    expect(faultOf('/', ...asking(MAX_PATHS))).toBe('TOO_MANY_VALUES');
  });

  test('may have a long path only if that has few spellings', () => {
    const odd = '//host/%2f%5c\\;/';
    expect(faultOf('/a%2fb;c/'.padEnd(8192, 'a'))).toBeUndefined();
    expect(faultOf(odd.padEnd(1024, 'a'))).toBeUndefined();
    expect(faultOf(odd.padEnd(1025, 'a'))).toBe('TOO_MANY_VALUES');
    expect(faultOf(odd + 'a/'.repeat(128))).toBe('TOO_MANY_VALUES');
  });

  test('has no more readings of its path than were reckoned with', () => {
    const draw = seededDraws(23);
    for (let round = 0; round < 2000; round++) {
      const path = `/${textFrom(draw, ['/', '\\', '%2f', '%5C', ';', '..', 'a', '%', '2f', '#'], 12)}`;
      expect(readingsOf(path).length, path).toBeLessThanOrEqual(3 * mostSpellingsOf(path));
    }
  });

  test('has each name of its query folded once, however many limits read it', () => {
    const limits = listOf(20, (i) => [`limit${i}`, { rate: '1/s', by: `body:field${i}` }]);
    const many = policyOf(Object.fromEntries(limits));
    const target = `/?${listOf(100, (i) => `%C3%A9${i}=1`).join('&')}&a;b`;
    expect(normalisationsIn(() => many.evaluate(sentRequest(target)))).toBe(100);
  });

  test('has its query read as URLSearchParams reads it', () => {
    const draw = seededDraws(24);
    const pieces = [
      '&',
      '=',
      '+',
      '%',
      '?',
      'a',
      '4',
      '%41',
      '%2B',
      '%C3',
      '%a9',
      '%ff',
      '%EF%BB%BF',
    ];
    for (let round = 0; round < 3000; round++) {
      const query = `?${textFrom(draw, pieces, 14)}`;
      const [fields] = queryFieldsOf(query);
      expect(
        fields.map(({ name, value }) => [name, value]),
        query,
      ).toEqual([...new URLSearchParams(query)]);
    }
  });

  test('is decoded and encoded whole, however long its text is', () => {
    expect(percentDecode('é%C3%A9%'.repeat(5000))).toBe('éé%'.repeat(5000));
    expect(toWire('é'.repeat(70_000))).toBe('\xc3\xa9'.repeat(70_000));
  });
});

describe('routes', () => {
  const routed = (matches) =>
    policyFromFlags({
      limits: {},
      routes: matches.map((match) => ({ match, upstream: 'http://up' })),
    });

  test.each([
    ['path', (i) => ({ path: `/service${i}/*` }), '/service9999/a', 'api.test'],
    ['a segment after a wildcard', (i) => ({ path: `/:version/s${i}` }), '/v1/s9999', 'api.test'],
    ['host', (i) => ({ host: `t${i}.test` }), '/', 't9999.test'],
    ['domain', (i) => ({ host: `*.t${i}.test`, path: '/a' }), '/a', 'www.t9999.test'],
  ])('of 10,000 that differ by %s, only one is tried', (_, matchOf, target, host) => {
    const policy = routed(listOf(10_000, matchOf));
    const tried = new Set();
    const routes = policy.routes.map((route, i) => ({
      ...route,
      get match() {
        tried.add(i);
        return route.match;
      },
    }));
    const { request } = policy.evaluate(sentRequest(target, { host }));
    // The first request builds the index.
    destinationOf(routes, request);
    tried.clear();
    expect(destinationOf(routes, request).upstream).toBe(routes[9999].upstream);
    expect([...tried]).toEqual([9999]);
  });

  test('and limits that match are never left out by the index', () => {
    const draw = seededDraws(25);
    const one = (list) => list[draw(list.length)];
    const paths = [
      '/',
      '/a',
      '/a/*',
      '/:x/b',
      '/a/*.json',
      '/*/b/*',
      { like: '*b' },
      { is: '/:x' },
    ];
    const hosts = ['a.test', '*.test', '*.a.test', 'test', { regex: '^b' }];
    const matches = listOf(80, () => ({
      ...(draw(4) > 0 && { path: [one(paths), one(paths)] }),
      ...(draw(2) > 0 && { host: one(hosts) }),
    }));
    const policy = routed(matches.map((match) => ({ method: 'GET', ...match })));
    const index = new MatchIndex(({ match }) => [match]);
    for (let round = 0; round < 1000; round++) {
      const target = `/${textFrom(draw, ['/', 'a', 'B', '.json', '%2f', '..', ':x'], 6)}`;
      const [host, forwarded] = listOf(2, () => textFrom(draw, ['a.', 'b.', '.', 'test'], 4));
      const { request } = policy.evaluate(
        sentRequest(target, { host, headers: ['X-Forwarded-Host', forwarded] }),
      );
      const fits = ({ match }) =>
        matchesRoute(match, request) || matchAny([match], request).length > 0;
      const positions = (routes) =>
        routes.filter(fits).map((route) => policy.routes.indexOf(route));
      expect(positions(index.candidates(policy.routes, request)), `${host} ${target}`).toEqual(
        positions(policy.routes),
      );
    }
  });
});
