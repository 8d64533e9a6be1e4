import type { Fate, TimelineData } from '../load.ts';
import type { ReplayedLimit, Report } from '../replay.ts';
import { barChart, legendOf, tallestOf } from './chart.ts';
import { escapeHtml } from './safe-text.ts';
import {
  clientsSection,
  comparisonSections,
  count,
  describeInput,
  limitsSection,
  peakSection,
  replayedLimits,
  type Section,
  share,
  skippedSections,
} from './sections.ts';
import { STYLE } from './style.ts';

const ALL: Fate[] = ['passed', 'delayed', 'refused'];
const HITS: Fate[] = ['delayed', 'refused'];

/** One page that needs nothing else, and runs no script. */
export function reportHtml(report: Report, policyName: string): string {
  const { input, requests, compare } = report;
  const title = escapeHtml(`Replay of ${policyName}`);
  const limits = replayedLimits(report).flatMap(([name, limit]) => [
    ...clientsSection(name, limit).map((section) => card(section, chart(limit.timeline, HITS))),
    algorithmsCard(name, limit),
  ]);
  const cards = [
    figuresOf(report),
    card({ title: 'Traffic over time' }, chart(report.timeline, ALL)),
    card(limitsSection(report)),
    card(peakSection(report)),
    ...(compare ? comparisonSections(compare) : []).map((section) => card(section)),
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
  const { requests, allowed, delayed, refused, clients, clientsHit, peakBefore, peakAfter } =
    report;
  const figures = [
    [count(allowed), `allowed, ${count(delayed)} of them delayed`],
    [count(refused), `refused, or ${share(refused, requests)}`],
    [count(clientsHit), `of ${count(clients)} clients hit`],
    [
      `${count(peakBefore.second.requests)} → ${count(peakAfter.second.requests)}`,
      'in the busiest second',
    ],
  ];
  const tiles = figures.map(
    ([figure, label]) => `<div><b>${figure}</b><span>${escapeHtml(label as string)}</span></div>`,
  );
  return `<section class="figures">${tiles.join('')}</section>`;
}

const chart = (series: TimelineData, fates: Fate[]): string =>
  legendOf(fates, series) + barChart(series, fates);

function algorithmsCard(name: string, { algorithms, timeline }: ReplayedLimit): string {
  if (algorithms === undefined) return '';
  const variants = Object.entries(algorithms);
  const tallest = Math.max(...variants.map(([, variant]) => tallestOf(variant.timeline, HITS)));
  const charts = variants.map(
    ([algorithm, variant]) =>
      `<div><h3>${algorithm}</h3>${barChart(variant.timeline, HITS, tallest)}</div>`,
  );
  const rows = variants.map(
    ([algorithm, { allowed, delayed, refused, clientsHit, peakPerSecond }]) => [
      algorithm,
      ...[allowed, delayed, refused, clientsHit, peakPerSecond].map(count),
    ],
  );
  const section = {
    title: `The rate of ${name} under each algorithm`,
    table: [
      ['Algorithm', 'Allowed', 'Delayed', 'Refused', 'Clients hit', 'Busiest second'],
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
    rows ? `<div class="scroll"><table>${rows.join('\n')}</table></div>` : '',
    ...lines.map((line) => `<p>${escapeHtml(line)}</p>`),
    '</section>',
  ].join('\n');
}
