// The lines at the top of a report.

import { basename } from 'node:path';
import { fairQueue } from '../../../algorithms/fair-queue.ts';
import type { InputSummary } from '../input/traffic.ts';
import type { PolicyReport, Report } from '../replay.ts';
import { clockOf, count, counted, share } from './words.ts';

const FILES_NAMED = 3;

export function describeInput({ files, from, to }: InputSummary, requests: number): string {
  const formats = [...new Set(files.map(({ format }) => format))].join(' and ');
  const names = files.slice(0, FILES_NAMED).map(({ name }) => basename(name));
  const more = files.length > FILES_NAMED ? ` and ${count(files.length - FILES_NAMED)} more` : '';
  return `${counted(requests, 'request')} from ${clockOf(from)} to ${clockOf(to)} UTC, in ${counted(files.length, `${formats} log`)}: ${names.join(', ')}${more}`;
}

export function describeSkipped(skipped: number, requests: number): string[] {
  if (skipped === 0) return [];
  const lines = requests + skipped;
  return [
    `Skipped: ${count(skipped)} of ${counted(lines, 'line')} (${share(skipped, lines)}). The figures are for the rest.`,
  ];
}

/** What a reader must know before any figure. */
export function warningsOf(report: Report): string[] {
  const { skipped, requests } = report;
  return [...describeSkipped(skipped, requests), ...policiesIn(report).flatMap(describeGaps)];
}

export const policiesIn = (report: Report): PolicyReport[] =>
  report.compare ? [report, report.compare] : [report];

/** Whether a limit was left out, so that the figures are those of a looser policy. */
export const isPartial = (report: Report): boolean =>
  policiesIn(report).some((each) => omittedLimits(each).length > 0);

const omittedLimits = ({ limits }: PolicyReport): string[] =>
  Object.keys(limits).filter((name) => !limits[name]?.replayed);

function describeGaps(report: PolicyReport): string[] {
  const { policy, limits } = report;
  const [all, omitted] = [Object.values(limits), omittedLimits(report)];
  const replayed = all.filter((limit) => limit.replayed);
  const gaps: string[] = [];
  if (omitted.length > 0) {
    gaps.push(
      `Not replayed: ${omitted.length} of the ${all.length} limits of ${policy} (${omitted.join(', ')}). The figures are for a looser policy, so the real one may refuse more.`,
    );
  }
  // A queue that is left out hides all that an overload would do, so its reason comes first too.
  for (const [name, limit] of Object.entries(limits)) {
    if (!limit.replayed && limit.algorithm === fairQueue.name)
      gaps.push(`${name}: ${limit.reason}.`);
  }
  const estimated = Object.keys(limits).filter((name) => {
    const limit = limits[name];
    return limit?.replayed && limit.costsEstimated;
  });
  if (estimated.length > 0)
    gaps.push(`The log has no real costs for ${estimated.join(', ')} in ${policy}.`);
  if (replayed.every(({ requests }) => requests === 0)) {
    gaps.push(`No replayed limit of ${policy} applied to any request.`);
  } else if (replayed.every(({ shadow }) => shadow)) {
    gaps.push(`Every replayed limit of ${policy} is a shadow, which refuses nothing itself.`);
  }
  return gaps;
}
