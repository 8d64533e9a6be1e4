import { hash } from 'node:crypto';
import type { AlgorithmName } from '../../core/limit-options.ts';
import { LUA } from './lua.generated.ts';

export interface Script {
  readonly source: string;
  readonly sha: string;
}

interface Twin {
  /** Its name in the Lua table of algorithms. */
  readonly kind: string;
  readonly bit: number;
  readonly source: string;
}

const BUCKET: Twin = { kind: 'tb', bit: 1, source: LUA['token-bucket'] };

export const TWINS: Record<AlgorithmName, Twin> = {
  'token-bucket': BUCKET,
  'leaky-bucket': BUCKET,
  'fixed-window': { kind: 'fw', bit: 2, source: LUA['fixed-window'] },
  'sliding-window': { kind: 'sw', bit: 4, source: LUA['sliding-window'] },
  'sliding-log': { kind: 'sl', bit: 8, source: LUA.log + LUA['sliding-log'] },
  concurrency: { kind: 'cc', bit: 16, source: LUA.concurrency },
};

const scriptOf = (source: string): Script => ({ source, sha: hash('sha1', source) });

export const HEARTBEAT = scriptOf(LUA.heartbeat);

export const CONSUMER = scriptOf(LUA.arithmetic + LUA.consume);

const deciders: Script[] = [];

/** The script for a set of algorithms. Redis defines a script's functions anew on every call. */
export function decider(bits: number): Script {
  deciders[bits] ??= assemble(bits);
  return deciders[bits];
}

function assemble(bits: number): Script {
  const twins = [...new Set(Object.values(TWINS))].filter(({ bit }) => bits & bit);
  const sources = twins.map(({ source }) => source);
  return scriptOf(
    [
      LUA.arithmetic,
      LUA.algorithm,
      ...sources,
      LUA.meter,
      LUA.leases,
      LUA.reports,
      LUA.decide,
    ].join('\n'),
  );
}
