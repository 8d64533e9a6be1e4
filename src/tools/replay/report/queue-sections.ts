// A report's section for each fair queue: who waited, and why any were turned away.

import type { ShedCause } from '../../../core/queue-events.ts';
import type { QueueTotals } from '../queue-tally.ts';
import type { PolicyReport } from '../replay.ts';
import { fullName, replayedLimits, type Section } from './sections.ts';
import { count, counted, seconds } from './words.ts';

const CAUSES: Record<ShedCause, string> = {
  'waited-too-long': 'after the longest wait',
  'over-share': 'early, for a key that was over its share',
  'queue-full': 'because the queue was full',
};

const HEADER = [
  'Priority',
  'Weight',
  'Requests',
  'Delayed',
  'Refused',
  'Mean wait',
  'Longest wait',
];

export function queueSections(report: PolicyReport): Section[] {
  return replayedLimits(report).flatMap(([name, limit]) => {
    if (!limit.queue?.classes.length) return [];
    const rows = limit.queue.classes.map((each) => [
      each.priority,
      ...[each.weight, each.requests, each.delayed, each.refused].map(count),
      ...[each.meanDelayMs, each.longestDelayMs].map(seconds),
    ]);
    const title = `The fair queue ${fullName(name, limit, report)}`;
    return { title, table: [HEADER, ...rows], lines: describeQueue(limit.queue) };
  });
}

function describeQueue({ refusedFor, durationsEstimated }: QueueTotals): string[] {
  const lines = Object.entries(refusedFor)
    .filter(([, refused]) => refused > 0)
    .map(([cause, refused]) => `It turned away ${count(refused)} ${CAUSES[cause as ShedCause]}.`);
  if (durationsEstimated === 0) return lines;
  return [
    ...lines,
    `It seated ${counted(durationsEstimated, 'request')} that the logged gateway did not serve. Each was given the duration of its key's latest.`,
  ];
}
