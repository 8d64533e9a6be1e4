// Puts the Lua scripts together from their parts, and gives each its SHA-1 for EVALSHA.

import { hash } from 'node:crypto';
import { ALGORITHMS } from '../../algorithms/index.ts';
import type { Algorithm, Limit } from '../../core/limit.ts';
import { LUA_MACROS } from './layout.ts';
import { LUA } from './lua.generated.ts';

export interface Script {
  readonly source: string;
  readonly sha: string;
}

export interface ScriptRequest {
  readonly script: Script;
  readonly keys: readonly string[];
  readonly input: Buffer;
  /** Whether it goes to a Cluster node that is still importing its keys. */
  readonly asking?: boolean | undefined;
}

const sourceOf = (file: string): string => LUA[file as keyof typeof LUA];

const bitOf = (algorithm: Algorithm): number =>
  1 << (ALGORITHMS as readonly Algorithm[]).indexOf(algorithm);

export class Scripts {
  readonly heartbeat: Script;
  readonly notices: Script;
  readonly replicatedMap: Script;
  readonly records: Script;
  readonly lines: Script;
  readonly survey: Script;
  readonly definitions: Script;
  readonly exists: Script;
  private readonly consumers = new Map<Algorithm, Script>();
  private readonly deciders = new Map<number, Script>();

  constructor() {
    this.heartbeat = this.join(LUA.clock, LUA.heartbeat);
    this.notices = this.join(LUA.clock, LUA.notices);
    this.replicatedMap = this.join(LUA['replicated-map']);
    this.records = this.join(LUA.records);
    this.lines = this.join(LUA.clock, LUA.lines);
    this.survey = this.join(LUA.survey);
    this.definitions = this.join(LUA.definitions);
    this.exists = this.join("return redis.call('EXISTS', unpack(KEYS))");
    for (const algorithm of ALGORITHMS) {
      if (algorithm.luaInline === undefined) continue;
      const [before = '', after = ''] = sourceOf(algorithm.luaInline).split('$afterCharge');
      const source = LUA.consume.replace('$beforeCharge', before).replace('$afterCharge', after);
      this.consumers.set(algorithm, this.join(LUA.clock, LUA.arithmetic, source));
    }
  }

  /** consume.lua, for an algorithm that takes that path. */
  consumer(algorithm: Algorithm): Script {
    return this.consumers.get(algorithm) as Script;
  }

  /** Has only the algorithms of these accounts, since Redis defines its functions on every call. */
  decider(accounts?: readonly { limit: Limit }[]): Script {
    const bits = accounts?.reduce((sum, { limit }) => sum | bitOf(limit.algorithm), 0) ?? -1;
    let script = this.deciders.get(bits);
    if (script === undefined) {
      const used = ALGORITHMS.filter((algorithm) => bits & bitOf(algorithm));
      script = this.join(
        ...[
          LUA.clock,
          LUA.arithmetic,
          LUA.steps,
          used.some(({ keepsLog }) => keepsLog) ? LUA.log : '',
        ],
        ...new Set(used.map(({ luaTwin }) => sourceOf(luaTwin))),
        ...[LUA.meter, LUA.leases, LUA.reports, LUA['put-back'], LUA.decide],
      );
      this.deciders.set(bits, script);
    }
    return script;
  }

  protected join(...parts: string[]): Script {
    const source = parts.join('\n').replace(/\$[A-Z]+\.\w+/g, macroText);
    return { source, sha: hash('sha1', source) };
  }
}

function macroText(name: string): string {
  if (!LUA_MACROS.has(name)) throw new Error(`${name} is not in the layout`);
  return `${LUA_MACROS.get(name)}`;
}
