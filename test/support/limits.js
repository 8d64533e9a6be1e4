import { defineLimit } from '../../src/algorithms/define-limit.ts';
import { readLimitOptions } from '../../src/algorithms/limit-options.ts';

/** A Sunday at midnight UTC. It is far ahead, so that a real server expires nothing by itself. */
export const START = Date.UTC(2040, 0, 1);

export function limitOf(options, name = 'test') {
  const settings = readLimitOptions(options);
  if (Array.isArray(settings)) throw new Error(JSON.stringify(settings));
  return defineLimit(name, settings);
}

/** Time that moves only when told to. `now` is in epoch milliseconds. */
export function virtualTime(now = START) {
  const time = { now, clock: () => time.now };
  return time;
}

/** Makes `count` calls, one after the other. */
export async function repeat(count, call) {
  const results = [];
  for (let i = 0; i < count; i++) results.push(await call(i));
  return results;
}

export const admitted = (decisions) => decisions.filter(({ allowed }) => allowed).length;
