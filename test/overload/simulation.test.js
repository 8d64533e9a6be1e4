// A few scenes with one seed. `npm run bench -- overload` plays them all, with several.
import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import { missesOf, SCENES } from '../../bench/overload/scenes.js';
import { simulate } from '../../bench/overload/simulation.js';

// Node runs the build several times quicker than Vitest runs the source.
const built = (name) => createRequire(import.meta.url)(`../../dist/${name}.js`);
const product = {
  ...built('overload/fair-queue'),
  ...built('overload/ticket'),
  ...built('core/heap'),
};

test.each([
  ['flood', { end: 60 }],
  ['flood, 4 gateways, fragile', {}],
  ['flood, 4 gateways, clocks unrelated', { end: 80 }],
  ['flood, 4 s requests', {}],
  ['flood, upstream answers 503', { end: 60 }],
  ['load of 102%', {}],
  ['capacity halves, then doubles twice', { end: 145 }],
  ['flooders of weights 4 and 1', { end: 60 }],
  ['a slow and a fast flooder', {}],
  ['calm, 90% load', {}],
  ['calm, 15% hang', {}],
  ['calm, latency rises 5 times', {}],
  ['calm, load jumps from 3% to 80%', { end: 80 }],
])('%s', (name, shorter) => {
  const [scene, targets] = SCENES[name];
  const result = simulate(product, { ...scene, ...shorter }, 1);
  expect(missesOf(result, targets), JSON.stringify(result)).toEqual([]);
});

test('with no limit to speak of, the same flood ruins the polite tenants', () => {
  const result = simulate(product, { max: 1e6, end: 50 }, 1);
  expect(missesOf(result, SCENES.flood[1])).toEqual(['goodput', 'politeSuccess', 'p99Ratio']);
});
