import { SetupError } from '../policy/file/problems.ts';
import type { Policy } from '../policy/policy.ts';
import { Demand, LADDER } from './demand.ts';
import { type InputSummary, Traffic, type TrafficOptions } from './input/traffic.ts';
import { factsWantedBy, replayablePart } from './needs.ts';
import { Pricer } from './requests.ts';

export interface SuggestOptions extends Omit<TrafficOptions, 'wanted'> {
  /** The percentage of clients to leave untouched. */
  readonly percent: number;
  /** Undefined for the address, or for `global` in a log that names no clients. */
  readonly by: string | undefined;
  /** A policy with one limit, which has that key. */
  policyBy(by: string): Policy;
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
  readonly input: InputSummary;
}

export async function suggestLimit(
  files: readonly string[],
  options: SuggestOptions,
): Promise<Suggestion> {
  const { policyBy, percent } = options;
  const wanted = new Set(factsWantedBy(policyBy(options.by ?? 'ip')));
  const traffic = await Traffic.open(files, { ...options, wanted });
  const by = options.by ?? (traffic.facts.has('address') ? 'ip' : 'global');
  const { policy, omitted } = replayablePart(policyBy(by), traffic.facts);
  for (const reason of omitted.values()) throw new SetupError([`--by ${by}: ${reason}`]);

  const pricer = new Pricer(policy);
  const demands = new Map<string, Demand>();
  let requests = 0;
  const input = await traffic.play((entry) => {
    requests++;
    for (const { key, cost } of pricer.chargesOf(pricer.requestOf(entry), entry)) {
      const demand = demands.get(key);
      if (demand) demand.add(entry.time, cost);
      else demands.set(Buffer.from(key).toString(), new Demand(entry.time, cost));
    }
  });

  const choices = LADDER.map(({ rate }, step) => ({ rate, ...burstFor(percent, demands, step) }));
  const chosen = choices.findLast(
    (_, step) => step === 0 || !isEnough(choices, step - 1),
  ) as Choice;
  // Faster rates than this buy no smaller burst.
  const useful = choices.findIndex(({ burst }) => burst === choices.at(-1)?.burst);
  return {
    ...chosen,
    by,
    requests,
    skipped: input.unreadable.count + input.late.count,
    clients: demands.size,
    tradeOff: choices.slice(0, Math.max(useful, choices.indexOf(chosen)) + 1),
    input,
  };
}

/** Whether a step's rate refills its burst within a minute. */
function isEnough(choices: Choice[], step: number): boolean {
  return (choices[step] as Choice).burst * 60 <= (LADDER[step]?.perHour as number);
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
