export const STYLE = `
:root { color-scheme: light dark; --page: #f3f4f7; --card: #fff; --ink: #1b2232; --soft: #5b6578;
  --line: #dfe3ea; --passed: #5b8fe0; --delayed: #d99a14; --refused: #cf3c13 }
@media (prefers-color-scheme: dark) {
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
.figures, .grid { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr)) }
.figures b { display: block; font-size: 1.6rem }
.figures span { color: var(--soft) }
.grid { margin-top: 1rem; grid-template-columns: repeat(auto-fit, minmax(11.5rem, 1fr)) }
.scroll { overflow-x: auto }
:is(.chart, .grid) + .scroll { margin-top: 1rem }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .6rem; border-bottom: 1px solid var(--line); text-align: right; white-space: nowrap }
th { color: var(--soft); font-weight: 500 }
th:first-child, td:first-child { padding-left: 0; text-align: left; unicode-bidi: isolate }
.legend { display: flex; flex-wrap: wrap; gap: .2rem 1rem; margin: .6rem 0; font-size: .85rem }
.legend i { display: inline-block; width: .7rem; height: .7rem; margin-right: .35rem; border-radius: 2px }
.passed { fill: var(--passed); background: var(--passed) }
.delayed { fill: var(--delayed); background: var(--delayed) }
.refused { fill: var(--refused); background: var(--refused) }
.chart { display: grid; grid-template-columns: auto minmax(0, 1fr); gap: .3rem .5rem; color: var(--soft); font-size: .75rem }
.chart svg { width: 100%; height: 11rem; border-block: 1px solid var(--line);
  background: linear-gradient(var(--line), var(--line)) center / 100% 1px no-repeat }
.y, .x { display: flex; justify-content: space-between }
.y { flex-direction: column; margin-block: -.5em; line-height: 1; text-align: right }
.x { grid-column: 2 }
.grid svg { height: 6rem }
.grid .x { display: none }
@media (max-width: 40rem) {
  .x :nth-child(2), tr:first-child { display: none }
  tr { display: flex; flex-wrap: wrap; gap: .1rem 1rem; padding: .4rem 0; border-bottom: 1px solid var(--line) }
  td { padding: 0; border: 0; text-align: left; white-space: normal }
  td:first-child { width: 100%; font-weight: 600; overflow-wrap: anywhere }
  td + td::before { content: attr(data-label) " "; color: var(--soft) }
}
`;
