// What would make a replay's answer wrong is an error, and not a note under it.
import { hasSlots } from '../../core/limit.ts';
import { SetupError } from '../../core/setup-error.ts';
import type { Rule } from '../../policy/rule.ts';
import { type Fact, ONLY_REFUSED } from './input/entry.ts';
import { showsUsage, unitOf } from './logged-costs.ts';
import type { Replayable } from './needs.ts';

export function checkWhole(facts: ReadonlySet<Fact>): void {
  if (facts.has(ONLY_REFUSED))
    throw new SetupError(['the log has only refused requests: set decisionLog: all']);
}

export function checkReplayable(
  part: Replayable,
  policyName: string,
  written: readonly Rule[],
): void {
  const { policy, facts, omitted } = part;
  checkWhole(facts);
  const hasQueue = policy.queues.some(({ limit }) => !omitted.has(limit.name));
  if (policy.rules.length === 0 && !hasQueue && omitted.size > 0) {
    throw new SetupError([
      `no limit of ${policyName} can be replayed on this log:`,
      ...[...omitted].map(([name, { reason, remedy }]) => `${name}: ${reason}. ${remedy}`.trim()),
    ]);
  }
  if (facts.has('cost')) checkCostIsClear(written, facts, policyName);
}

/** One column cannot be both requests and tokens, or both input and output. */
function checkCostIsClear(
  rules: readonly Rule[],
  facts: ReadonlySet<Fact>,
  policyName: string,
): void {
  const settles = rules.some(({ settlement }) => settlement?.settle);
  const charged = rules.filter(
    (rule) =>
      !hasSlots(rule.limit) &&
      !facts.has(`cost:${rule.limit.name}`) &&
      (!settles || (unitOf(rule) !== undefined && !showsUsage(rule, facts))),
  );
  if ((settles ? new Set(charged.map(unitOf)).size : charged.length) <= 1) return;
  const names = charged.map(({ limit }) => limit.name).join(', ');
  const doubt = settles ? 'they count different things' : 'some may count requests';
  throw new SetupError([
    `--cost would be charged to each of ${names} in ${policyName}, though ${doubt}. In its place, give --field cost:LIMIT=NAME for each limit that counts tokens`,
  ]);
}
