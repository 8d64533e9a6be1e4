import { closingLimits, type DenyRule } from '../deny-rule.ts';
import type { DraftLimit } from '../draft.ts';
import type { Findings } from '../findings.ts';
import type { WrittenMatch } from '../selection/written-match.ts';

/** As `closingLimits`, and reports the honest requests that an exception for paths fails to spare. */
export function closing(denyRule: DenyRule, findings: Findings): DraftLimit[] {
  const limits = closingLimits(denyRule, findings);
  if (limits.some(sparesManyPaths)) {
    findings.lose(
      denyRule.place,
      'the limit that closes this spares no path with an escape such as %20, even in the locations that it leaves open',
    );
  }
  return limits;
}

const sparesManyPaths = ({ settings: { except = [] } }: DraftLimit): boolean =>
  [except as WrittenMatch]
    .flat()
    .flatMap(({ path = [] }) => path)
    .some((path) => typeof path !== 'string' || path.includes('*'));
