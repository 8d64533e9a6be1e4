// This folder is `weirgate replay` and `weirgate suggest`. `input/` reads access logs, this file plays
// them through a policy on the log's own clock, and `report/` says who would have been limited.

import { defineLimit } from '../../algorithms/define-limit.ts';
import { algorithmNamed, RATE_ALGORITHMS } from '../../algorithms/index.ts';
import type { Config } from '../../config/config.ts';
import { MILLISECOND } from '../../core/clock.ts';
import {
  type Algorithm,
  type Allowance,
  describeLimit,
  hasSlots,
  type Limit,
  UNLIMITED,
} from '../../core/limit.ts';
import { SetupError } from '../../core/setup-error.ts';
import type { Rule } from '../../policy/rule.ts';
import { type Comparison, compare } from './compare.ts';
import { checkReplayable } from './doubts.ts';
import type { Omission } from './facts.ts';
import { skippedIn } from './input/skipped.ts';
import type { InputSummary, TrafficOptions } from './input/traffic.ts';
import { PeakPair, type Peaks } from './load.ts';
import { openTrafficFor, type Replayable, replayablePart } from './needs.ts';
import type { QueueTotals } from './queue-tally.ts';
import { Simulation } from './simulation.ts';
import type { Tally, Totals } from './tally.ts';
import type { TokenTotals } from './token-tally.ts';

export interface NamedPolicy {
  readonly name: string;
  readonly policy: Config;
}

export interface ReplayOptions extends Omit<TrafficOptions, 'wanted'> {
  readonly other: NamedPolicy | undefined;
  /** Whether to try each limit's rate under every algorithm too. */
  readonly tryAlgorithms: boolean;
  /** How many clients to list. */
  readonly top: number;
}

interface LimitHeading {
  readonly numbers: string;
  readonly algorithm: string;
  readonly shadow: boolean;
}

export interface ReplayedLimit extends LimitHeading, Totals {
  readonly replayed: true;
  /** Whether it was charged estimates, for want of the real costs. */
  readonly costsEstimated: boolean;
  readonly tokens?: TokenTotals;
  readonly queue?: QueueTotals;
  readonly algorithms?: Record<string, Variant>;
}

/** A limit alone, under one algorithm. */
export interface Variant extends Totals {
  /** Its rate, with the burst or the queue that it had. */
  readonly numbers: string;
  /** Of the requests that it matched and let through. */
  readonly peakPerSecond: number;
  readonly tokens?: TokenTotals;
}

export type LimitReport = ReplayedLimit | (LimitHeading & Omission & { replayed: false });

export interface PolicyReport extends Totals {
  /** The name of its file. */
  readonly policy: string;
  readonly peakAfter: Peaks;
  readonly limits: Record<string, LimitReport>;
  readonly notes: string[];
}

export interface Report extends PolicyReport {
  readonly skipped: number;
  readonly peakBefore: Peaks;
  readonly input: InputSummary;
  readonly compare?: PolicyReport & Comparison;
}

export async function replayLogs(
  first: NamedPolicy,
  files: readonly string[],
  options: ReplayOptions,
): Promise<Report> {
  const { other, tryAlgorithms, top } = options;
  const policies = [first, ...(other ? [other] : [])].map(({ policy }) => policy);
  const rules = policies.flatMap((policy) => policy.rules);
  const names = rules.map(({ limit }) => `cost:${limit.name}`);
  for (const role of options.fields.keys()) {
    if (role.startsWith('cost:') && !names.includes(role))
      throw new SetupError([`--field ${role}: the policy has no limit of that name`]);
  }
  const traffic = await openTrafficFor(policies, files, options);
  const main = new Run(first, replayablePart(first.policy, traffic.facts), tryAlgorithms);
  const rival = other && new Run(other, replayablePart(other.policy, traffic.facts), false);
  const simulations = [...main.simulations, ...(rival?.simulations ?? [])];
  const before = new PeakPair();

  const input = await traffic.play((entry) => {
    before.add(entry.time, 0);
    let client: string | undefined;
    for (const simulation of simulations) client = simulation.play(entry, client);
  });
  for (const simulation of simulations) simulation.finish();
  const { requests, allowed, refused, ...rest } = main.report(input, top);
  return {
    ...{ requests, allowed, refused, skipped: skippedIn(input) },
    peakBefore: before.result(),
    ...rest,
    input,
    compare: rival && {
      ...compare(main.whole.overall.clients, rival.whole.overall.clients, top),
      ...rival.report(input, top),
    },
  };
}

/** One limit alone, under one algorithm. */
interface Trial {
  readonly limit: Limit;
  readonly simulation: Simulation;
}

/** The simulations of one policy. */
class Run {
  readonly whole: Simulation;
  /** Each limit alone, by its name. */
  private readonly variants = new Map<string, Trial[]>();

  constructor(
    private readonly written: NamedPolicy,
    private readonly part: Replayable,
    tryAlgorithms: boolean,
  ) {
    checkReplayable(part, written.name, written.policy.rules);
    this.whole = new Simulation(part.policy, part.facts, written.policy.rules);
    for (const rule of tryAlgorithms ? part.policy.rules : []) {
      if (hasSlots(rule.limit)) continue;
      const trials = RATE_ALGORITHMS.map((algorithm): Trial => {
        const recast = ruleUnder(algorithmNamed(algorithm), rule);
        const alone = { ...part.policy, queues: [], rules: [recast] };
        const simulation = new Simulation(alone, part.facts, written.policy.rules);
        return { limit: recast.limit, simulation };
      });
      this.variants.set(rule.limit.name, trials);
    }
  }

  get simulations(): Simulation[] {
    return [this.whole, ...[...this.variants.values()].flat().map(({ simulation }) => simulation)];
  }

  report(input: InputSummary, top: number): PolicyReport {
    const { resolutionMs } = input;
    const { rules, queues } = this.written.policy;
    const limits = [...rules, ...queues].map(({ limit }) => [
      limit.name,
      this.reportOn(limit, top),
    ]);
    const coarse = [...rules, ...queues].filter(
      ({ limit }) => !this.part.omitted.has(limit.name) && isTooCoarse(resolutionMs, limit),
    );
    const cautions = coarse.map(
      ({ limit }) =>
        `${limit.name}: the timestamps, in steps of ${resolutionMs / 1000} s, are too coarse for this limit. Requests of one step seem to come at once, so it may refuse or delay fewer than shown.`,
    );
    const faults = [...this.whole.faults].map(
      ([code, count]) =>
        `Of the refused requests, ${count} would get the error ${code}, and not a 429.`,
    );
    return {
      ...this.whole.overall.totals(top),
      policy: this.written.name,
      peakAfter: this.whole.peaks.result(),
      limits: Object.fromEntries(limits),
      notes: [...input.notes, ...this.part.notes, ...faults, ...cautions],
    };
  }

  private reportOn(limit: Limit, top: number): LimitReport {
    const { name, algorithm, shadow } = limit;
    const outline = { numbers: describeLimit(limit), algorithm: algorithm.name, shadow };
    const omission = this.part.omitted.get(name);
    if (omission) return { ...outline, replayed: false, ...omission };
    if (this.part.borrowing.has(name) && this.whole.byLimit.get(name)?.totals(0).requests === 0) {
      const reason = 'the log lacks what it needs, and has no keys under its name';
      return { ...outline, replayed: false, reason, remedy: '' };
    }
    const totalsIn = (
      { byLimit, tokensByLimit }: Simulation,
      count: number,
    ): Omit<Variant, 'numbers' | 'peakPerSecond'> => ({
      ...(byLimit.get(name) as Tally).totals(count),
      tokens: tokensByLimit.get(name)?.totals(),
    });
    const algorithms = this.variants.get(name)?.map(({ limit: variant, simulation }) => [
      variant.algorithm.name,
      {
        numbers: describeLimit(variant),
        ...totalsIn(simulation, 0),
        peakPerSecond: simulation.matchedPeak.result().requests,
      },
    ]);
    return {
      ...outline,
      replayed: true,
      costsEstimated: this.part.estimated.has(name),
      ...totalsIn(this.whole, top),
      queue: this.whole.byQueue.get(name)?.totals(),
      algorithms: algorithms && Object.fromEntries(algorithms),
    };
  }
}

/** The same rates under another algorithm, with that one's default burst and queue. */
function ruleUnder(algorithm: Algorithm, rule: Rule): Rule {
  const recast = (limit: Limit): Limit =>
    limit.algorithm === algorithm
      ? { ...limit, shadow: false }
      : defineLimit(limit.name, { algorithm, rate: limit.rate });
  const recastAll = (allowances: Rule['plans']): Map<string, Allowance> =>
    new Map(
      [...allowances].map(([name, each]) => [name, each === UNLIMITED ? each : recast(each)]),
    );
  return {
    ...rule,
    limit: recast(rule.limit),
    plans: recastAll(rule.plans),
    overrides: recastAll(rule.overrides),
  };
}

/** Whether a step of the log's clock is over a tenth of the time in which the limit recovers. */
function isTooCoarse(resolutionMs: number, limit: Limit): boolean {
  const step = resolutionMs * MILLISECOND;
  if (hasSlots(limit)) return resolutionMs >= 1000;
  if (limit.algorithm.resets) return limit.period % step !== 0;
  return limit.count > 0 && limit.recoveryTime < 10 * step;
}
