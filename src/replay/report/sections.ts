import type { Client } from '../clients.ts';
import type { ClientChange, Comparison } from '../compare.ts';
import { describeSkip, type InputSummary } from '../input/traffic.ts';
import type { PeakLoad } from '../load.ts';
import type { PolicyReport, ReplayedLimit, Report } from '../replay.ts';
import type { Totals } from '../tally.ts';
import { shortened } from './safe-text.ts';

/** The words and figures of a report, which the terminal and the page lay out in their own ways. */
export interface Section {
  readonly title: string;
  readonly lines?: string[];
  /** The first row is the header. The first column is text, and the others are figures. */
  readonly table?: string[][];
}

export const count = (value: number): string => value.toLocaleString('en-US');

export const counted = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

export function share(part: number, whole: number): string {
  const percent = whole === 0 ? 0 : (100 * part) / whole;
  return part > 0 && percent < 0.05 ? '<0.1%' : `${percent.toFixed(1)}%`;
}

export const clockOf = (iso: string): string => iso.slice(0, 19).replace('T', ' ');

/** Keys as people read them, without the marks that keep values apart from addresses. */
const nameOf = (key: string): string =>
  shortened(key.replace(/(^|\|)=/g, '$1').replace(/(^|\|)@([^|]*)/g, '$1$2 (by address)'), 60);

const clientsOf = ({ clientsHit, clients, clientsEstimated }: Totals): string =>
  `${count(clientsHit)} of ${clientsEstimated ? 'about ' : ''}${count(clients)}`;

const FATES = ['Requests', 'Allowed', 'Delayed', 'Refused', 'Share', 'Clients hit'];

function fatesOf(totals: Totals): string[] {
  const { requests, allowed, delayed, refused } = totals;
  return [
    ...[requests, allowed, delayed, refused].map(count),
    share(refused, requests),
    clientsOf(totals),
  ];
}

export function describeInput({ files, from, to }: InputSummary, requests: number): string {
  const formats = [...new Set(files.map(({ format }) => format))].join(' and ');
  return `${counted(requests, 'request')} from ${clockOf(from)} to ${clockOf(to)} UTC, in ${counted(files.length, `${formats} log`)}`;
}

export function replayedLimits({ limits }: PolicyReport): [string, ReplayedLimit][] {
  return Object.entries(limits).filter((pair): pair is [string, ReplayedLimit] => pair[1].replayed);
}

export function limitsSection(report: PolicyReport, title = 'Limits'): Section {
  const rows = replayedLimits(report).map(([name, limit]) => {
    const { numbers, algorithm, shadow } = limit;
    return [`${name} (${numbers}, ${algorithm}${shadow ? ', shadow' : ''})`, ...fatesOf(limit)];
  });
  const omissions = Object.entries(report.limits).flatMap(([name, limit]) =>
    limit.replayed ? [] : [`${name} was not replayed: ${limit.reason}.`],
  );
  const { longestDelayMs } = report;
  const delays =
    longestDelayMs > 0 ? [`The longest delay is ${count(longestDelayMs / 1000)} s.`] : [];
  return {
    title,
    table: [['Limit', ...FATES], ...rows, ['All requests', ...fatesOf(report)]],
    lines: [...delays, ...omissions, ...report.notes],
  };
}

export function peakSection({ peakBefore, peakAfter, compare }: Report): Section {
  const cell = ({ requests, at }: PeakLoad): string =>
    `${count(requests)}${at ? ` at ${clockOf(at)}` : ''}`;
  const rows = Object.entries({
    'As logged': peakBefore,
    'With the policy': peakAfter,
    'With the other': compare?.peakAfter,
  });
  return {
    title: 'Peak load on the upstream',
    table: [
      ['Requests', 'In one second', 'In one minute'],
      ...rows.flatMap(([name, peaks]) =>
        peaks ? [[name, cell(peaks.second), cell(peaks.minute)]] : [],
      ),
    ],
  };
}

export function clientsSection(name: string, { hardestHit }: Totals): Section[] {
  const rowOf = ({ key, requests, delayed, refused }: Client): string[] => [
    nameOf(key),
    ...[requests, delayed, refused].map(count),
    share(refused, requests),
  ];
  const table = [['Client', 'Requests', 'Delayed', 'Refused', 'Share'], ...hardestHit.map(rowOf)];
  return hardestHit.length > 0 ? [{ title: `Hit hardest by ${name}`, table }] : [];
}

export function comparisonSections(other: PolicyReport & Comparison): Section[] {
  const rowOf = ({ key, requests, first, other }: ClientChange): string[] => [
    nameOf(key),
    count(requests),
    `${count(first.delayed)} → ${count(other.delayed)}`,
    `${count(first.refused)} → ${count(other.refused)}`,
  ];
  const sides = (['gain', 'lose'] as const).map((verb): Section => {
    const { clients, most } = other[verb];
    return {
      title: `${counted(clients, 'client')} would ${verb} by the other policy`,
      table:
        most.length > 0
          ? [['Client', 'Requests', 'Delayed', 'Refused'], ...most.map(rowOf)]
          : undefined,
    };
  });
  return [limitsSection(other, 'Limits of the other policy'), ...sides];
}

export function skippedSections({ unreadable, late, windowSeconds }: InputSummary): Section[] {
  const kinds = {
    'could not be read': unreadable,
    [`fell outside the reorder window of ${windowSeconds} s`]: late,
  };
  return Object.entries(kinds)
    .filter(([, skipped]) => skipped.count > 0)
    .map(([cause, skipped]) => ({
      title: `Skipped: ${counted(skipped.count, 'line')} ${cause}`,
      lines: skipped.examples.map(describeSkip),
    }));
}
