import type { Config } from '../config/config.ts';
import { SetupError } from '../core/setup-error.ts';
import { Demand, LADDER, type Step } from './demand.ts';
import { type InputSummary, Traffic, type TrafficOptions } from './input/traffic.ts';
import { LogEvaluator } from './logged.ts';
import { factsWantedBy, replayablePart } from './needs.ts';

const SLOWER_SHOWN = 5;

export interface SuggestOptions extends Omit<TrafficOptions, 'wanted'> {
  /** The percentage of clients to leave untouched. */
  readonly percent: number;
  /** Undefined for the address, or for `global` in a log that names no clients. */
  readonly by: string | undefined;
  /** A policy with one limit, which has that key. */
  policyBy(by: string): Config;
}

export interface Choice {
  readonly rate: string;
  readonly burst: number;
  /** How many clients would have a request refused. */
  readonly clientsHit: number;
}

export interface Suggestion extends Choice {
  readonly by: string;
  readonly requests: number;
  readonly skipped: number;
  readonly clients: number;
  readonly tradeOff: Choice[];
  readonly notes: string[];
  readonly input: InputSummary;
}

/** Suggests the lowest rate that refills its burst within a minute. */
export async function suggestLimit(
  files: readonly string[],
  options: SuggestOptions,
): Promise<Suggestion> {
  const { policyBy, percent } = options;
  const wanted = new Set(factsWantedBy(policyBy(options.by ?? 'ip')));
  const traffic = await Traffic.open(files, { ...options, wanted });
  const by = options.by ?? (traffic.facts.has('address') ? 'ip' : 'global');
  const { policy, omitted, notes } = replayablePart(policyBy(by), traffic.facts);
  for (const reason of omitted.values()) throw new SetupError([`--by ${by}: ${reason}`]);
  if (options.by === undefined && by === 'global') {
    notes.push('The log names no clients, so all share one bucket. Name their column with --key.');
  }

  const evaluator = new LogEvaluator(policy, traffic.facts);
  const demands = new Map<string, Demand>();
  let requests = 0;
  const input = await traffic.play((entry) => {
    requests++;
    for (const { key, cost } of evaluator.evaluate(entry).charges) {
      const demand = demands.get(key);
      if (demand) demand.add(entry.time, cost);
      else demands.set(key, new Demand(entry.time, cost));
    }
  });

  const choices = LADDER.map(({ rate }, step) => ({ rate, ...burstFor(percent, demands, step) }));
  const enough = choices.findIndex(
    ({ burst }, step) => burst * 60 <= (LADDER[step] as Step).perHour,
  );
  const chosen = enough === -1 ? choices.length - 1 : enough;
  // Faster rates than this buy no smaller burst.
  const useful = choices.findIndex(({ burst }) => burst === choices.at(-1)?.burst);
  return {
    ...(choices[chosen] as Choice),
    by,
    requests,
    skipped: input.unreadable.count + input.late.count,
    clients: demands.size,
    tradeOff: choices.slice(Math.max(0, chosen - SLOWER_SHOWN), Math.max(useful, chosen) + 1),
    notes,
    input,
  };
}

function burstFor(
  percent: number,
  demands: Map<string, Demand>,
  step: number,
): Omit<Choice, 'rate'> {
  const bursts = Float64Array.from(demands.values(), (demand) => demand.burstAt(step)).sort();
  // In thousandths of a percent, as 99.9 has no exact double.
  const untouched = Math.ceil((Math.round(percent * 1000) * bursts.length) / 100_000);
  const burst = bursts[untouched - 1] ?? 1;
  return { burst, clientsHit: bursts.length - 1 - bursts.lastIndexOf(burst) };
}
