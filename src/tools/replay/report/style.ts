export const STYLE = `
:root { color-scheme: light dark; --page: #f3f4f7; --card: #fff; --ink: #1b2232; --soft: #5b6578;
  --line: #dfe3ea; --passed: #5b8fe0; --delayed: #d99a14; --refused: #cf3c13 }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #11151d; --card: #1a202b; --ink: #e6e9ef; --soft: #9aa4b6; --line: #303848; --refused: #f0683f }
}
body { max-width: 70rem; margin: 0 auto; padding: 1rem; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif }
h1 { margin: .5rem 0 0; font-size: 1.5rem }
h2 { margin: 0 0 .6rem; font-size: 1.05rem }
h3 { margin: 0 0 .5rem; font-size: .95rem }
h1, h2, p { overflow-wrap: anywhere }
p { margin: .5rem 0 0; color: var(--soft) }
section { margin-top: 1rem; padding: 1rem; background: var(--card); border: 1px solid var(--line); border-radius: 10px }
.warning { padding: .6rem 1rem; border: 2px solid var(--delayed); border-radius: 10px; background: var(--card);
  color: var(--ink); font-weight: 600 }
.figures { display: flex; flex-wrap: wrap; gap: 1rem }
.figures div { flex: 1 1 8rem; max-width: 100% }
.figures b { display: block; font-size: 1.4rem; white-space: nowrap }
.figures span { color: var(--soft); overflow-wrap: anywhere }
:is(.chart, .grid) + table { margin-top: 1rem }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .6rem; border-bottom: 1px solid var(--line); text-align: right }
th { color: var(--soft); font-weight: 500 }
th:first-child, td:first-child { padding-left: 0; text-align: left; unicode-bidi: isolate }
td:first-child { min-width: 6.5rem; overflow-wrap: anywhere; white-space: pre-wrap }
.legend { display: flex; flex-wrap: wrap; gap: .2rem 1rem; margin: .6rem 0; font-size: .85rem }
.legend svg { width: .7rem; height: .7rem; margin-right: .35rem; border-radius: 2px }
.passed { fill: var(--passed) }
.delayed { fill: var(--delayed) }
.refused { fill: var(--refused) }
.chart { --plot: 11rem; display: grid; grid-template-rows: var(--plot) auto; grid-template-columns: auto minmax(0, 1fr); gap: .3rem .5rem; padding-right: 1rem; color: var(--soft); font-size: .75rem }
.chart svg { width: 100%; height: var(--plot); box-sizing: border-box; border-block: 1px solid var(--line) }
.chart path { stroke: var(--line); vector-effect: non-scaling-stroke }
.y { display: flex; flex-direction: column; justify-content: space-between; height: calc(var(--plot) + 1em);
  margin-block: -.5em; line-height: 1; text-align: right }
.x { grid-column: 2; position: relative; height: 2.6em; line-height: 1.2 }
.x span { position: absolute; transform: translateX(-50%); text-align: center; white-space: nowrap }
.grid .chart { --plot: 3.5rem }
@media print, (max-width: 56rem) {
  table { font-size: .8rem }
  th, td { padding-inline: .3rem }
}
@page { margin: 12mm }
@media print {
  body { padding: 0; background: none }
  .grid .chart { --plot: 2.5rem }
  tr, .chart, .grid > div, section { break-inside: avoid }
  h2, h3, .legend, thead { break-after: avoid }
  section > p:not(.legend), tbody tr:last-child { break-before: avoid; break-inside: avoid }
}
@media screen and (max-width: 40rem) {
  .x span:nth-child(even), thead { display: none }
  tr { display: flex; flex-wrap: wrap; gap: .1rem 1rem; padding: .4rem 0; border-bottom: 1px solid var(--line) }
  td { padding: 0; border: 0; text-align: left; white-space: normal }
  td:first-child { width: 100%; font-weight: 600; overflow-wrap: anywhere }
  td + td::before { content: attr(data-label) " "; color: var(--soft) }
}
`;
