// This folder words a report. This file has its sections, which `terminal.ts` and `html.ts` lay out.

import { basename } from 'node:path';
import { formatMoney, toMillionths } from '../../../core/money.ts';
import type { ClientChange } from '../compare.ts';
import type { SkippedLine } from '../input/skipped.ts';
import type { InputSummary } from '../input/traffic.ts';
import type { PeakLoad, TimelineData } from '../load.ts';
import type { PolicyReport, ReplayedLimit, Report } from '../replay.ts';
import type { Totals } from '../tally.ts';
import type { TokenPeaks, TokenTotals } from '../token-tally.ts';
import { isPartial } from './headline.ts';
import { shortened } from './safe-text.ts';
import { clockAt, clockOf, count, counted, seconds, share, spanOf } from './words.ts';

const LONGEST_NAME = 200;

/** The words and figures of a report, which the terminal and the page lay out in their own ways. */
export interface Section {
  readonly title: string;
  readonly lines?: string[];
  /** The first row is the header. The first column is text, and the others are figures. */
  readonly table?: string[][];
}

export const allClients = ({ clients, clientsEstimated }: Totals): string =>
  `${clientsEstimated ? 'about ' : ''}${count(clients)}`;

const describeCut = (shown: number, all: number): string[] =>
  shown < all ? [`These are the first ${count(shown)} of ${count(all)}. --top lists more.`] : [];

export function describeWorstPeriod({
  from,
  stepSeconds,
  passed,
  delayed,
  refused,
}: TimelineData): string[] {
  const [counts, fate] = refused.some(Boolean) ? [refused, 'refused'] : [delayed, 'delayed'];
  const most = Math.max(0, ...counts);
  if (most === 0) return [];
  const bin = counts.indexOf(most);
  const all = [passed, delayed, refused].reduce((sum, each) => sum + (each[bin] as number), 0);
  const start = clockAt(Date.parse(from) + bin * stepSeconds * 1000);
  return [
    `The worst ${spanOf(stepSeconds)} began at ${start} UTC, with ${count(most)} of ${counted(all, 'request')} ${fate}.`,
  ];
}

const FATES = ['Requests', 'Allowed', 'Delayed', 'Refused', 'Share', 'Clients hit'];

function fatesOf(totals: Totals): string[] {
  const { requests, allowed, delayed, refused } = totals;
  return [
    ...[requests, allowed, delayed, refused].map(count),
    share(refused, requests),
    `${count(totals.clientsHit)} of ${allClients(totals)}`,
  ];
}

export function replayedLimits({ limits }: PolicyReport): [string, ReplayedLimit][] {
  return Object.entries(limits).filter((pair): pair is [string, ReplayedLimit] => pair[1].replayed);
}

export function limitsSection(report: PolicyReport): Section {
  const rows = replayedLimits(report).map(([name, limit]) => {
    const { numbers, algorithm, shadow, costsEstimated } = limit;
    const marks = [numbers, algorithm, shadow && 'shadow', costsEstimated && 'estimated costs'];
    return [`${name} (${marks.filter(Boolean).join(', ')})`, ...fatesOf(limit)];
  });
  const omissions = Object.entries(report.limits).flatMap(([name, limit]) =>
    limit.replayed ? [] : [`${name} was not replayed: ${limit.reason}. ${limit.remedy}`.trim()],
  );
  const { longestDelayMs } = report;
  const delays = longestDelayMs > 0 ? [`The longest delay is ${seconds(longestDelayMs)}.`] : [];
  const shadows = replayedLimits(report).some(([, { shadow }]) => shadow)
    ? ["A shadow's row says what it would refuse. None of that counts under All requests."]
    : [];
  return {
    title: `Limits of ${report.policy}`,
    table: [['Limit', ...FATES], ...rows, ['All requests', ...fatesOf(report)]],
    lines: [...delays, ...shadows, ...omissions, ...report.notes],
  };
}

const peakCell = (amount: string, at: string | null): string =>
  `${amount}${at ? ` at ${clockOf(at)}` : ''}`;

export function peakSection({ policy, peakBefore, peakAfter, compare }: Report): Section {
  const cell = ({ requests, at }: PeakLoad): string => peakCell(count(requests), at);
  const rowOf = (name: string, { second, minute }: Report['peakAfter']): string[] => [
    name,
    cell(second),
    cell(minute),
  ];
  return {
    title: 'Peak load on the upstream',
    table: [
      ['Requests', 'In one second', 'In one minute'],
      rowOf('As logged', peakBefore),
      rowOf(`With ${policy}`, peakAfter),
      ...(compare ? [rowOf(`With ${compare.policy}`, compare.peakAfter)] : []),
    ],
  };
}

export const markedName = (name: string, { shadow }: ReplayedLimit): string =>
  shadow ? `${name} (shadow)` : name;

/** Both policies of a comparison may have a limit of one name. */
export const fullName = (name: string, limit: ReplayedLimit, { policy }: PolicyReport): string =>
  `${markedName(name, limit)} in ${policy}`;

export const amountIn = ({ currency }: TokenTotals, amount: number): string =>
  currency === undefined ? count(amount) : formatMoney(toMillionths(amount), currency);

/** All that a limit's requests cost, with its unit. */
export function askedOf(tokens: TokenTotals, { costsEstimated }: ReplayedLimit): string {
  if (tokens.currency === undefined)
    return counted(tokens.asked, costsEstimated ? 'estimated token' : 'token');
  return amountIn(tokens, tokens.asked);
}

/** One for each limit under which requests cost more than 1. */
export function tokenSections(report: PolicyReport): Section[] {
  return replayedLimits(report).flatMap(([name, limit]) => {
    const { tokens } = limit;
    if (tokens === undefined) return [];
    const { currency, asked, refused, neverFit, peakBefore, peakAfter } = tokens;
    const rowOf = (label: string, { second, minute }: TokenPeaks): string[] => [
      label,
      ...[second, minute].map((peak) => peakCell(amountIn(tokens, peak.tokens), peak.at)),
    ];
    return {
      title: `${currency ? 'Money' : 'Tokens'} under ${fullName(name, limit, report)}`,
      table: [
        [`Peak in ${currency ?? 'tokens'}`, 'In one second', 'In one minute'],
        rowOf('As logged', peakBefore),
        rowOf(`With ${report.policy}`, peakAfter),
      ],
      lines: [
        `${amountIn(tokens, refused)} of ${askedOf(tokens, limit)} refused, or ${share(refused, asked)}.`,
        `${counted(neverFit, 'request')} could never fit, however long the wait.`,
      ],
    };
  });
}

export function clientsSection(
  name: string,
  limit: ReplayedLimit,
  report: PolicyReport,
): Section[] {
  const { hardestHit, clientsHit, clientsEstimated, timeline } = limit;
  if (hardestHit.length === 0) return [];
  const rows = hardestHit.map(({ name, requests, delayed, refused }) => [
    shortened(name, LONGEST_NAME),
    ...[requests, delayed, refused].map(count),
    share(refused, requests),
  ]);
  return [
    {
      title: `Hit hardest by ${fullName(name, limit, report)}`,
      table: [['Client', 'Requests', 'Delayed', 'Refused', 'Share'], ...rows],
      lines: [
        ...describeCut(rows.length, clientsHit),
        ...describeWorstPeriod(timeline),
        ...(clientsEstimated
          ? ["Requests are estimates: those before a client's long pause may be missing."]
          : []),
      ],
    },
  ];
}

export function comparisonSections(first: Report): Section[] {
  const { compare: other } = first;
  if (other === undefined) return [];
  const rowOf = ({ key, requests, first, other }: ClientChange): string[] => [
    shortened(key, LONGEST_NAME),
    count(requests),
    `${count(first.delayed)} → ${count(other.delayed)}`,
    `${count(first.refused)} → ${count(other.refused)}`,
  ];
  return (['gain', 'lose'] as const).map((verb): Section => {
    const { clients, most } = other[verb];
    return {
      title: `${counted(clients, 'client')} would ${verb} by ${other.policy} in place of ${first.policy}${isPartial(first) ? ', counting only the limits that were replayed' : ''}`,
      table:
        most.length > 0
          ? [['Client', 'Requests', 'Delayed', 'Refused'], ...most.map(rowOf)]
          : undefined,
      lines: describeCut(most.length, clients),
    };
  });
}

const byNumber = ({ file, line, reason }: SkippedLine): string =>
  `${basename(file)}:${line}: ${reason}`;

/** Unless `describe` says more, they have none of a line's text, which may hold a secret. */
export function skippedSections(
  { unreadable, late, windowSeconds }: InputSummary,
  describe = byNumber,
): Section[] {
  const kinds = {
    'could not be read': unreadable,
    [`fell outside the reorder window of ${windowSeconds} s`]: late,
  };
  return Object.entries(kinds)
    .filter(([, skipped]) => skipped.count > 0)
    .map(([cause, skipped]) => ({
      title: `Skipped: ${counted(skipped.count, 'line')} ${cause}`,
      lines: [
        ...skipped.examples.map(describe),
        ...(skipped.count > skipped.examples.length
          ? [`and ${count(skipped.count - skipped.examples.length)} more`]
          : []),
      ],
    }));
}
