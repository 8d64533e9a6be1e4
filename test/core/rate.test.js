import { describe, expect, test } from 'vitest';
import { parseDuration } from '../../src/core/duration.ts';
import { parseRate } from '../../src/core/rate.ts';
import { calendarWindows } from '../../src/core/windows.ts';
import { limitOf } from '../support/limits.js';

test.each([
  ['100/s', 100, 1],
  ['500/5min', 500, 300],
  ['5/10s', 5, 10],
  ['10000/day', 10_000, 86_400],
  ['1/31d', 1, 31 * 86_400],
  ['100 per minute', 100, 60],
  ['100 Requests Per Second', 100, 1],
  ['100 req/s', 100, 1],
  ['100 / MIN', 100, 60],
  ['10r/m', 10, 60],
  ['10R/M', 10, 60],
  ['10/m', 10, 60],
  ['60 RPM', 60, 60],
  ['5qps', 5, 1],
  ['0.5/s', 1, 2],
  ['0,5/s', 1, 2],
  ['.25/s', 1, 4],
  ['2.5/s', 5, 2],
  ['10k/Hour', 10_000, 3600],
  ['1.1k/h', 1100, 3600],
  ['10k requests per day', 10_000, 86_400],
  ['10k per day', 10_000, 86_400],
  ['2M tokens/min', 2_000_000, 60],
  ['1 million per day', 1_000_000, 86_400],
  ['10,000/day', 10_000, 86_400],
  ['1.000.000/day', 1_000_000, 86_400],
  ['10 000/day', 10_000, 86_400],
  ['10_000/day', 10_000, 86_400],
  ['5 every 10 seconds', 5, 10],
  ['3 times a day', 3, 86_400],
  ['1/1.5h', 1, 5400],
  ['1/100ms', 1, 0.1],
  [' 0/s ', 0, 1],
  ['1000000000000/s', 1e12, 1],
])('"%s" is %d in %d s', (text, count, seconds) => {
  const rate = parseRate(text);
  expect([rate.count, rate.period.microseconds]).toEqual([count, seconds * 1e6]);
});

test.each([
  ['100/M', /minute or month/],
  ['100', /no period/],
  ['1.000/s', /decimal or have a thousands separator/],
  ['100/fortnight', /not a period/],
  ['-5/s', /not a rate/],
  ['fast', /not a rate/],
  ['', /not a rate/],
  ['1.2.3/s', /not a number/],
  ['./s', /not a number/],
  ['5/0s', /between 1 ms and 10 years/],
  ['1/11y', /between 1 ms and 10 years/],
  ['1000000000001/s', /above 10\^12/],
  [`1${' '.repeat(200)}/s`, /at most 100 characters/],
])('"%s" is refused with the reason', (text, message) => {
  expect(() => parseRate(text)).toThrow(message);
});

test('a duration needs a unit', () => {
  expect(['100ms', '2 S', '5min', '0s'].map(parseDuration)).toEqual([100, 2000, 300_000, 0]);
  expect(() => parseDuration(100)).toThrow(/needs a number and a unit/);
  expect(() => parseDuration('s')).toThrow(/needs a number and a unit/);
});

describe('a limit', () => {
  test.each([
    [{ rate: '100/min' }, 100, 0],
    [{ rate: '0.5/s' }, 1, 0],
    [{ rate: '2.5/s' }, 2, 0],
    [{ rate: '10/s', algorithm: 'leaky-bucket' }, 1, 10],
    [{ rate: '100/min', algorithm: 'Leaky_Bucket' }, 1, 50],
    [{ rate: '0/s', burst: 5, queue: 5 }, 0, 0],
  ])('%o holds %i and queues %i', (options, capacity, queue) => {
    expect(limitOf(options)).toMatchObject({ capacity, queue });
  });

  test.each([
    [{}, /is required/],
    [{ rate: '1/month' }, /set algorithm: fixed-window/],
    [{ rate: '1/1.5month', algorithm: 'fixed-window' }, /use whole months/],
    [{ rate: '1/s', algorithm: 'gcra' }, /not one of token-bucket/],
    [{ rate: '1/s', algorithm: 'sliding-log', burst: 2 }, /needs a bucket/],
    [{ rate: '1/s', algorithm: 'fixed-window', queue: 2 }, /needs a bucket/],
    [{ rate: '1/s', algorithm: 'leaky-bucket', burst: 2 }, /always 1/],
    [
      { rate: '1/s', algorithm: 'sliding-window', sync: 'leased' },
      /leased cannot serve a sliding-window limit, as a token/,
    ],
    [{ rate: '1/s', algorithm: 'sliding-log', sync: 'periodic' }, /needs each request's time/],
    [{ rate: '1/s', algorithm: 'leaky-bucket', sync: 'leased' }, /must space out/],
    [{ rate: '1/s', queue: 5, sync: 'periodic' }, /needs sync: exact/],
    [{ rate: '1/s', syncInterval: '1s' }, /only to sync: periodic/],
    [{ rate: '1/s', burst: 0 }, /whole number from 1/],
    [{ rate: '1/day', timezone: 'Europe/Paris' }, /only to a fixed-window/],
    [{ rate: '1/day', algorithm: 'fixed-window', timezone: 'Mars' }, /not a time zone/],
  ])('%o is refused with the reason', (options, message) => {
    expect(() => limitOf(options)).toThrow(message);
  });
});

test.each([
  ['America/Sao_Paulo', '2018-11-04T12:00Z', '2018-11-04T03:00Z', '2018-11-05T02:00Z'],
  ['America/Havana', '2023-11-05T12:00Z', '2023-11-05T04:00Z', '2023-11-06T05:00Z'],
  ['Pacific/Apia', '2011-12-29T12:00Z', '2011-12-29T10:00Z', '2011-12-30T10:00Z'],
])('a day in %s is right when midnight is skipped or repeated', (zone, ...times) => {
  const [within, start, end] = times.map((time) => Date.parse(time) * 1000);
  expect(calendarWindows('day', 1, zone)(within)).toEqual({ start, end });
});
