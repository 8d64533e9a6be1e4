import { stringify } from 'yaml';
import type { Report } from '../replay.ts';
import type { Suggestion } from '../suggest.ts';
import { describeInput, describeSkipped, policiesIn, warningsOf } from './headline.ts';
import { queueSections } from './queue-sections.ts';
import { visible } from './safe-text.ts';
import {
  clientsSection,
  comparisonSections,
  limitsSection,
  peakSection,
  replayedLimits,
  type Section,
  skippedSections,
  tokenSections,
} from './sections.ts';
import { count, counted, share } from './words.ts';

export function reportText(report: Report): string {
  const sections = [
    { title: describeInput(report.input, report.requests), lines: warningsOf(report) },
    ...policiesIn(report).flatMap((each) => [
      limitsSection(each),
      ...tokenSections(each),
      ...queueSections(each),
    ]),
    peakSection(report),
    ...comparisonSections(report),
    ...replayedLimits(report).flatMap(([name, limit]) => clientsSection(name, limit, report)),
    ...skippedSections(report.input, (line) => line.quoted()),
  ];
  return linesOf(sections).join('\n');
}

export function suggestedPolicy({ rate, burst, by }: Suggestion, settings: object): string {
  return stringify({
    upstream: 'http://127.0.0.1:3000',
    ...settings,
    limits: { client: { rate, burst, by } },
  });
}

/** All of it is YAML: the policy, under comments that say how it was chosen. */
export function suggestionText(suggestion: Suggestion, policy: string, notes: string[]): string {
  const { input, requests, clients, clientsHit, rate, burst, tradeOff } = suggestion;
  const rows = tradeOff.map((choice) => [
    choice.rate === rate ? `${rate}  <- suggested` : choice.rate,
    count(choice.burst),
    count(choice.clientsHit),
  ]);
  const coarse = `The timestamps are in steps of ${input.resolutionMs / 1000} s, which overstates the burst that fast rates need.`;
  const sections = [
    { title: describeInput(input, requests), lines: describeSkipped(suggestion.skipped, requests) },
    { title: 'The least burst for each rate', table: [['Rate', 'Burst', 'Clients hit'], ...rows] },
    ...skippedSections(input),
    {
      title: `${rate} with a burst of ${count(burst)} touches ${count(clientsHit)} of ${counted(clients, 'client')}, and leaves ${share(clients - clientsHit, clients)} untouched.`,
      lines: [
        'It is the lowest of these rates that refills its burst within a minute.',
        ...(input.resolutionMs >= 1000 ? [coarse] : []),
        ...suggestion.notes,
        ...notes,
      ],
    },
  ];
  const comments = linesOf(sections).map((line) => `# ${line}`.trimEnd());
  return `${comments.join('\n')}\n\n${policy.trimEnd()}`;
}

function linesOf(sections: Section[]): string[] {
  return sections.flatMap(({ title, table = [], lines = [] }, i) => [
    ...(i > 0 ? [''] : []),
    visible(title),
    ...[...aligned(table), ...lines].map((line) => `  ${visible(line)}`),
  ]);
}

function aligned(rows: string[][]): string[] {
  const widths =
    rows[0]?.map((_, i) => rows.reduce((most, row) => Math.max(most, row[i]?.length ?? 0), 0)) ??
    [];
  return rows.map((row) =>
    row.map((cell, i) => cell[i === 0 ? 'padEnd' : 'padStart'](widths[i] as number)).join('  '),
  );
}
