import type { Fate, TimelineData } from '../load.ts';
import type { ReplayedLimit, Report } from '../replay.ts';
import { barChart, legendOf, tallestOf } from './chart.ts';
import { describeInput, warningsOf } from './headline.ts';
import { queueSections } from './queue-sections.ts';
import { escapeHtml } from './safe-text.ts';
import {
  allClients,
  clientsSection,
  comparisonSections,
  describeWorstPeriod,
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
    ...clientsSection(name, limit).map((section) => card(section, chart(limit.timeline, HITS))),
    algorithmsCard(name, limit),
  ]);
  const cards = [
    ...warningsOf(report).map((warning) => `<p class="warning">${escapeHtml(warning)}</p>`),
    figuresOf(report),
    card(
      { title: 'Traffic over time', lines: describeWorstPeriod(report.timeline) },
      chart(report.timeline, ALL),
    ),
    card(limitsSection(report)),
    ...[...tokenSections(report), ...queueSections(report)].map((section) => card(section)),
    card(peakSection(report)),
    ...(compare ? comparisonSections(report, compare) : []).map((section) => card(section)),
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

function figuresOf(report: Report): string {
  const { requests, allowed, delayed, refused, clientsHit, peakBefore, peakAfter } = report;
  const tokenFigures = replayedLimits(report).flatMap(([name, limit]) => {
    const { tokens, costsEstimated } = limit;
    const label = `${costsEstimated ? 'estimated ' : ''}tokens refused by ${markedName(name, limit)}`;
    return tokens ? [[count(tokens.refused), `of ${count(tokens.asked)} ${label}`]] : [];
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
    ([figure, label]) => `<div><b>${figure}</b><span>${escapeHtml(label as string)}</span></div>`,
  );
  return `<section class="figures">${tiles.join('')}</section>`;
}

const chart = (series: TimelineData, fates: Fate[]): string =>
  legendOf(fates, series) + barChart(series, fates);

function algorithmsCard(name: string, limit: ReplayedLimit): string {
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
    labelOf(algorithm),
    ...[variant.allowed, variant.delayed].map(count),
    variant.delayed > 0
      ? `${seconds(variant.meanDelayMs)}, ${seconds(variant.longestDelayMs)}`.replaceAll(
          ' s',
          '\u00a0s',
        )
      : 'none',
    count(variant.refused),
    ...(tokens ? [count(variant.tokens?.refused ?? 0)] : []),
    ...[variant.clientsHit, variant.peakPerSecond].map(count),
  ]);
  const refusals = ['Refused', ...(tokens ? ['Tokens refused'] : [])];
  const section = {
    title: `The rate of ${markedName(name, limit)} under each algorithm`,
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
      "Each is this limit alone. An algorithm other than the policy's has its default burst and queue.",
    ],
  };
  const grid = `${legendOf(HITS, timeline)}<div class="grid">${charts.join('')}</div>`;
  return card(section, tallest > 0 ? grid : '');
}

function card({ title, table, lines = [] }: Section, chartHtml = ''): string {
  const rows = table?.map((row, i) => {
    const cells = row
      .map(escapeHtml)
      .map((cell, column) =>
        i === 0
          ? `<th>${cell}</th>`
          : `<td data-label="${escapeHtml(table[0]?.[column] ?? '')}">${cell}</td>`,
      );
    return `<tr>${cells.join('')}</tr>`;
  });
  return [
    `<section><h2>${escapeHtml(title)}</h2>`,
    chartHtml,
    rows ? `<table>${rows.join('\n')}</table>` : '',
    ...lines.map((line) => `<p>${escapeHtml(line)}</p>`),
    '</section>',
  ].join('\n');
}
