import { join } from 'node:path';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import { Traffic } from '../../../src/tools/replay/input/traffic.ts';
import { tempFolder } from '../../support/files.js';
import { weirgate } from '../../support/processes.js';

export const NOON = Date.UTC(2030, 2, 14, 12);

export const iso = (seconds) => new Date(NOON + seconds * 1000).toISOString();

/** A combined-format line, that many seconds after noon. */
export function combined(seconds, address = '192.0.2.1', request = 'GET /', status = 200) {
  const [, day, month, year, time] = new Date(iso(seconds)).toUTCString().split(' ');
  return `${address} - - [${day}/${month}/${year}:${time} +0000] "${request} HTTP/1.1" ${status} 5 "-" "curl/8"`;
}

export const fileOf = (contents, name = 'log') =>
  join(
    tempFolder({ [name]: Array.isArray(contents) ? `${contents.join('\n')}\n` : contents }),
    name,
  );

export const policyOf = (limits, more) => fileOf(stringify({ limits, ...more }), 'policy.yaml');

/** Reads a log, or `{ files }`. `brief` has the second, client, method and target of each request. */
export async function read(contents, { fields = {}, wants = [], ...options } = {}) {
  const files = (contents.files ?? [contents]).map((each) => fileOf(each));
  const wanted = new Set(['address', 'method', 'path', ...wants]);
  const settings = {
    fields: new Map(Object.entries(fields)),
    wanted,
    windowMs: 120_000,
    ...options,
  };
  const entries = [];
  const input = await (await Traffic.open(files, settings)).play((entry) => entries.push(entry));
  const brief = entries.map(
    ({ time, peer, method, target }) => `${(time - NOON) / 1000} ${peer?.text} ${method} ${target}`,
  );
  return { entries, brief, ...input };
}

export async function jsonFrom(...args) {
  const { stdout, stderr } = await weirgate([...args, '--json']);
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}
