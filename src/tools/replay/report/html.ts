import type { Fate, Peaks, TimelineData } from '../load.ts';
import type { PolicyReport, ReplayedLimit, Report } from '../replay.ts';
import { barChart, legendOf, tallestOf } from './chart.ts';
import { describeInput, policiesIn, warningsOf } from './headline.ts';
import { queueSections } from './queue-sections.ts';
import { escapeHtml } from './safe-text.ts';
import {
  allClients,
  amountIn,
  askedOf,
  clientsSection,
  comparisonSections,
  describeWorstPeriod,
  fullName,
  limitsSection,
  markedName,
  peakSection,
  replayedLimits,
  type Section,
  skippedSections,
  tokenSections,
} from './sections.ts';
import { STYLE } from './style.ts';
import { count, seconds, share } from './words.ts';

const ALL: Fate[] = ['passed', 'delayed', 'refused'];
const HITS: Fate[] = ['delayed', 'refused'];

/** One page that needs nothing else, and runs no script. */
export function reportHtml(report: Report): string {
  const { policy, input, requests, compare } = report;
  const title = escapeHtml(
    `Replay of ${policy}${compare ? `, compared with ${compare.policy}` : ''}`,
  );
  const limits = replayedLimits(report).flatMap(([name, limit]) => [
    ...clientsSection(name, limit, report).map((section) =>
      card(section, chart(limit.timeline, HITS)),
    ),
    algorithmsCard(name, limit, report),
  ]);
  const policies = policiesIn(report);
  const cards = [
    ...warningsOf(report).map((warning) => `<p class="warning">${escapeHtml(warning)}</p>`),
    ...policies.map((each) => figuresOf(each, report.peakBefore)),
    ...policies.map((each) =>
      card(
        {
          title: `Traffic over time under ${each.policy}`,
          lines: describeWorstPeriod(each.timeline),
        },
        chart(each.timeline, ALL),
      ),
    ),
    ...[
      ...policies.flatMap((each) => [
        limitsSection(each),
        ...tokenSections(each),
        ...queueSections(each),
      ]),
      peakSection(report),
      ...comparisonSections(report),
    ].map((section) => card(section)),
    ...limits,
    ...skippedSections(input).map((section) => card(section)),
  ];
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${title}</title>
<style>${STYLE}</style>
<h1>${title}</h1>
<p>${escapeHtml(describeInput(input, requests))}</p>
${cards.join('\n')}
</html>
`;
}

function figuresOf(report: PolicyReport, peakBefore: Peaks): string {
  const { requests, allowed, delayed, refused, clientsHit, peakAfter } = report;
  const tokenFigures = replayedLimits(report).flatMap(([name, limit]) => {
    const { tokens } = limit;
    if (tokens === undefined) return [];
    const label = `of ${askedOf(tokens, limit)} refused by ${markedName(name, limit)}`;
    return [[amountIn(tokens, tokens.refused), label]];
  });
  const figures = [
    [count(allowed), `allowed, ${count(delayed)} of them delayed`],
    [count(refused), `refused, or ${share(refused, requests)}`],
    ...tokenFigures,
    [count(clientsHit), `of ${allClients(report)} clients hit`],
    [
      `${count(peakBefore.second.requests)} → ${count(peakAfter.second.requests)}`,
      'requests in the busiest second',
    ],
  ];
  const tiles = figures.map(
    ([figure, label]) =>
      `<div><b>${escapeHtml(figure as string)}</b><span>${escapeHtml(label as string)}</span></div>`,
  );
  return card({ title: `Under ${report.policy}` }, `<div class="figures">${tiles.join('')}</div>`);
}

const chart = (series: TimelineData, fates: Fate[]): string =>
  legendOf(fates, series) + barChart(series, fates);

function algorithmsCard(name: string, limit: ReplayedLimit, report: PolicyReport): string {
  const { algorithms, timeline, tokens } = limit;
  if (algorithms === undefined) return '';
  const variants = Object.entries(algorithms);
  const tallest = Math.max(...variants.map(([, variant]) => tallestOf(variant.timeline, HITS)));
  const labelOf = (algorithm: string): string =>
    algorithm === limit.algorithm ? `${algorithm} (the policy's)` : algorithm;
  const charts = variants.map(
    ([algorithm, variant]) =>
      `<div><h3>${labelOf(algorithm)}</h3>${barChart(variant.timeline, HITS, tallest)}</div>`,
  );
  const rows = variants.map(([algorithm, variant]) => [
    `${labelOf(algorithm)}: ${variant.numbers}`,
    ...[variant.allowed, variant.delayed].map(count),
    variant.delayed > 0
      ? `${seconds(variant.meanDelayMs)}, ${seconds(variant.longestDelayMs)}`.replaceAll(
          ' s',
          '\u00a0s',
        )
      : 'none',
    count(variant.refused),
    ...(tokens ? [amountIn(tokens, variant.tokens?.refused ?? 0)] : []),
    ...[variant.clientsHit, variant.peakPerSecond].map(count),
  ]);
  const refusals = [
    'Refused',
    ...(tokens ? [`${tokens.currency ? 'Money' : 'Tokens'} refused`] : []),
  ];
  const section = {
    title: `The rate of ${fullName(name, limit, report)} under each algorithm`,
    table: [
      [
        'Algorithm',
        'Allowed',
        'Delayed',
        'Mean and longest delay',
        ...refusals,
        'Clients hit',
        'Busiest second',
      ],
      ...rows,
    ],
    lines: [
      "Each is this limit alone, on the requests that it matches. An algorithm other than the policy's has its default burst and queue.",
    ],
  };
  const grid = `${legendOf(HITS, timeline)}<div class="grid">${charts.join('')}</div>`;
  return card(section, tallest > 0 ? grid : '');
}

function card({ title, table, lines = [] }: Section, chartHtml = ''): string {
  return [
    `<section><h2>${escapeHtml(title)}</h2>`,
    chartHtml,
    table ? tableOf(table) : '',
    ...lines.map((line) => `<p>${escapeHtml(line)}</p>`),
    '</section>',
  ].join('\n');
}

/** A printer repeats a `thead` on each page. A narrow screen hides it, and shows each cell's label. */
function tableOf(table: string[][]): string {
  const [header = [], ...body] = table.map((row) => row.map(escapeHtml));
  const rows = body.map(
    (row) =>
      `<tr>${row.map((cell, i) => `<td data-label="${header[i]}">${cell}</td>`).join('')}</tr>`,
  );
  const labels = header.map((label) => `<th>${label}</th>`).join('');
  return `<table><thead><tr>${labels}</tr></thead>\n<tbody>${rows.join('\n')}</tbody></table>`;
}
