import { hash } from 'node:crypto';
import type { Limit } from '../../core/limit.ts';
import type { AlgorithmName } from '../../core/limit-options.ts';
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

const EVERY_TWIN = -1;

export class Scripts {
  readonly heartbeat: Script;
  readonly notices: Script;
  readonly exists: Script;
  readonly consumer: Script;
  private readonly deciders = new Map<number, Script>();
  private readonly rewrite: (source: string) => string;

  constructor(rewrite = (source: string): string => source) {
    this.rewrite = rewrite;
    this.heartbeat = this.join(LUA.heartbeat);
    this.notices = this.join(LUA.notices);
    this.exists = this.join("return redis.call('EXISTS', unpack(KEYS))");
    this.consumer = this.join(LUA.arithmetic, LUA.consume);
  }

  /** Has only the algorithms of these accounts, since Redis defines its functions on every call. */
  decider(accounts?: readonly { limit: Limit }[]): Script {
    const bits = accounts?.reduce((sum, { limit }) => sum | TWINS[limit.algorithm].bit, 0);
    return this.deciderOf(bits ?? EVERY_TWIN);
  }

  private deciderOf(bits: number): Script {
    let script = this.deciders.get(bits);
    if (script === undefined) {
      const twins = [...new Set(Object.values(TWINS))].filter(({ bit }) => bits & bit);
      script = this.join(
        ...[LUA.arithmetic, LUA.algorithm, ...twins.map(({ source }) => source), LUA.meter],
        ...[LUA.leases, LUA.reports, LUA['put-back'], LUA.decide],
      );
      this.deciders.set(bits, script);
    }
    return script;
  }

  private join(...parts: string[]): Script {
    const source = this.rewrite(parts.join('\n'));
    return { source, sha: hash('sha1', source) };
  }
}
