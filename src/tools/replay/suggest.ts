// Finds the token bucket that would refuse nothing to nearly all of a log's clients.

import type { Config } from '../../config/config.ts';
import { SetupError } from '../../core/setup-error.ts';
import { LADDER, type Step } from './demand.ts';
import { type BurstCounts, Demands } from './demands.ts';
import { checkWhole } from './doubts.ts';
import { skippedIn } from './input/skipped.ts';
import type { InputSummary, TrafficOptions } from './input/traffic.ts';
import { LogEvaluator } from './logged.ts';
import { openTrafficFor, replayablePart } from './needs.ts';

const SLOWER_SHOWN = 5;

export interface SuggestOptions extends Omit<TrafficOptions, 'wanted'> {
  /** The percentage of clients to leave untouched. */
  readonly percent: number;
  readonly by: string;
  /** A policy with one limit, which has that key. */
  readonly policy: Config;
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
  const { by, percent } = options;
  const traffic = await openTrafficFor([options.policy], files, options);
  checkWhole(traffic.facts);
  const { policy, omitted, borrowing, notes } = replayablePart(options.policy, traffic.facts);
  if (borrowing.size > 0) throw new SetupError([`--by ${by}: a decision log does not have that`]);
  for (const { reason, remedy } of omitted.values()) {
    throw new SetupError([
      `--by ${by}: ${reason}. ${remedy} For one bucket that all clients share, add --by global.`,
    ]);
  }

  const evaluator = new LogEvaluator(policy, traffic.facts);
  const demands = new Demands();
  let requests = 0;
  const input = await traffic.play((entry) => {
    requests++;
    for (const { key, cost } of evaluator.evaluate(entry).charges) {
      demands.add(key, entry.time, cost);
    }
  });

  const { clients, bursts } = demands.finish();
  // In thousandths of a percent, as 99.9 has no exact double.
  const untouched = Math.ceil((Math.round(percent * 1000) * clients) / 100_000);
  const choices = LADDER.map(({ rate }, step) => ({
    rate,
    ...leastBurst(bursts[step] as BurstCounts, clients, untouched),
  }));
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
    skipped: skippedIn(input),
    clients,
    tradeOff: choices.slice(Math.max(0, chosen - SLOWER_SHOWN), Math.max(useful, chosen) + 1),
    notes: [...input.notes, ...notes],
    input,
  };
}

function leastBurst(counts: BurstCounts, clients: number, untouched: number): Omit<Choice, 'rate'> {
  let served = 0;
  for (const [burst, count] of [...counts].sort(([a], [b]) => a - b)) {
    served += count;
    if (served >= untouched) return { burst, clientsHit: clients - served };
  }
  return { burst: 1, clientsHit: 0 };
}
