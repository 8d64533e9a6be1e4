// What would make a replay's answer wrong is an error, and not a note under it.
import { hasSlots } from '../../core/limit.ts';
import { SetupError } from '../../core/setup-error.ts';
import type { Rule } from '../../policy/rule.ts';
import { type Fact, ONLY_REFUSED } from './input/entry.ts';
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
  if (!facts.has('cost') || written.some(({ settlement }) => settlement?.settle)) return;
  const charged = written
    .filter(({ limit }) => !hasSlots(limit) && !facts.has(`cost:${limit.name}`))
    .map(({ limit }) => limit.name);
  if (charged.length > 1) {
    throw new SetupError([
      `--cost would be charged to each of ${charged.join(', ')} in ${policyName}, though some may count requests. In its place, give --field cost:LIMIT=NAME for each limit that counts tokens`,
    ]);
  }
}
