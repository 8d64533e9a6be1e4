import assert from 'node:assert/strict';
import { OTHERS, output } from './processes.js';

export const ORDINARY_HEADERS = [
  'User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0 Safari/537.36',
  'Accept: application/json',
  'Accept-Encoding: gzip, deflate, br',
  'Accept-Language: en-US,en;q=0.9',
];

/**
 * Gives requests a second, of which all must be admitted or all refused. Each of `extras` is a
 * header, `{ script }` for a Lua file, or `{ connections }` in place of 64.
 */
export async function load(url, seconds, admits, ...extras) {
  const flags = extras.flatMap((extra) => {
    if (extra.connections) return ['-c', extra.connections];
    return extra.script ? ['-s', extra.script] : ['-H', extra];
  });
  const report = await output(OTHERS, 'wrk', '-t1', '-c64', `-d${seconds}s`, ...flags, url);
  const figure = (pattern) => Number(pattern.exec(report)?.[1] ?? 0);
  assert.doesNotMatch(report, /Socket errors/);
  assert.equal(figure(/Non-2xx.*: (\d+)/), admits ? 0 : figure(/(\d+) requests in/));
  return figure(/Requests\/sec:\s*([\d.]+)/);
}
