import { type Closure, closingLimits } from '../closure.ts';
import type { DraftLimit } from '../draft.ts';
import type { Findings } from '../findings.ts';
import type { WrittenMatch } from '../selection/written-match.ts';

/** As `closingLimits`, and reports the honest requests that an exception for paths fails to spare. */
export function closing(closure: Closure, findings: Findings): DraftLimit[] {
  const limits = closingLimits(closure, findings);
  if (limits.some(sparesManyPaths)) {
    findings.lose(
      closure.place,
      'the limit that closes this spares no path with an escape such as %20, even in the locations that it leaves open',
    );
  }
  return limits;
}

function sparesManyPaths({ settings: { except = [], costs = [] } }: DraftLimit): boolean {
  const free = (costs as { match: WrittenMatch; cost: number }[]).filter(({ cost }) => cost === 0);
  return [except as WrittenMatch, ...free.map(({ match }) => match)]
    .flat()
    .flatMap(({ path = [] }) => path)
    .some((path) => typeof path !== 'string' || path.includes('*'));
}
