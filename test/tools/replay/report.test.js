import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { inflateSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { share } from '../../../src/tools/replay/report/words.ts';
import { openPage } from '../../support/browser.js';
import { tempFolder } from '../../support/files.js';
import { weirgate } from '../../support/processes.js';
import { combined, fileOf, iso, jsonFrom, policyOf } from './logs.js';

const TOKENS = { rate: '100/min', by: 'global' };
const CALLS = ['time,used', ...[60, 30, 50, 500].map((used) => `${iso(0)},${used}`)];

async function reportOn(policy, lines, ...flags) {
  const file = join(tempFolder(), 'report.html');
  const log = fileOf(lines, 'access.log');
  const { stdout, stderr } = await weirgate(['replay', policy, log, '--html', file, ...flags]);
  expect(stderr).toBe('');
  return { text: stdout, html: readFileSync(file, 'utf8'), url: pathToFileURL(file).href };
}

async function failureOf(...args) {
  const { code, stderr } = await weirgate(['replay', ...args]);
  expect(code).toBe(1);
  return stderr;
}

test('a limit of tokens is reported in tokens', async () => {
  const { text, html } = await reportOn(policyOf({ TOKENS }), CALLS, '--cost', 'used');
  for (const report of [text, html]) {
    expect(report).toContain('550 of 640 tokens refused');
    expect(report).toContain('1 request could never fit');
    expect(report).toMatch(/Peak in tokens.*640 at .*90 at /s);
  }
});

test('a limit of requests is never charged tokens in silence', async () => {
  const args = [policyOf({ tokens: TOKENS, calls: TOKENS }), fileOf(CALLS)];
  expect(await failureOf(...args, '--cost', 'used')).toMatch(/tokens, calls.*--field cost:LIMIT/);
  expect(await failureOf(...args, '--field', 'cost:token=used')).toMatch(/no limit of that name/);
  const { limits } = await jsonFrom('replay', ...args, '--field', 'cost:tokens=used');
  expect([limits.tokens.refused, limits.calls.refused]).toEqual([2, 0]);
});

test("a model's output is reserved and then settled to the logged cost, which must be named", async () => {
  const policy = policyOf({
    llm: { ...TOKENS, tokens: 'output', cost: 10 },
    calls: { ...TOKENS, rate: '4/min' },
  });
  const { limits } = await jsonFrom('replay', policy, fileOf(CALLS), '--cost', 'used');
  expect(limits).toMatchObject({
    llm: { refused: 1, tokens: { asked: 640, refused: 500 } },
    calls: { refused: 0 },
  });
  expect((await jsonFrom('replay', policy, fileOf(CALLS))).limits.llm.remedy).toMatch(/--cost/);
});

test('nothing replayed is an error, on either side of a comparison', async () => {
  const [blind, log] = [policyOf({ client: { rate: '1/h' } }), fileOf(CALLS)];
  expect(await failureOf(blind, log)).toMatch(/no limit of.*\nclient: .*no address.*--key/);
  expect(await failureOf(policyOf({ TOKENS }), log, '--compare', blind)).toMatch(/no limit of/);
});

test('the exit status says whether every limit was replayed, on either side of a comparison', async () => {
  const client = { rate: '9/h' };
  const [whole, partial] = [{ client }, { client, team: { rate: '1/h', by: 'header:team' } }].map(
    (limits) => policyOf(limits),
  );
  const statusOf = async (...args) =>
    (await weirgate(['replay', ...args, fileOf([combined(0)])])).code;
  expect({
    whole: await statusOf(whole),
    partial: await statusOf(partial),
    json: await statusOf(partial, '--json'),
    compared: await statusOf(whole, '--compare', partial),
  }).toEqual({ whole: 0, partial: 2, json: 2, compared: 2 });
});

test('requests with no key are counted in a note', async () => {
  const rows = ['a', '', '-', 'b'].map((who) => `${iso(0)},192.0.2.1,${who}`);
  const policy = policyOf({ own: { rate: '1/h', by: 'consumer' } });
  const { notes } = await jsonFrom(
    'replay',
    policy,
    fileOf(['time,ip,who', ...rows]),
    '--key',
    'who',
  );
  expect(notes).toEqual([
    expect.stringContaining('"who", which --key names, is empty in 2 of 4 requests'),
  ]);
});

test('every figure of a comparison says whose it is', async () => {
  const [first, second] = ['1/h', '2/h'].map((rate, i) =>
    fileOf(stringify({ limits: { client: { rate } } }), `policy-${i}.yaml`),
  );
  const { html } = await reportOn(first, Array(5).fill(combined(0)), '--compare', second);
  const cards = html.split('<section>').slice(1);
  expect(cards.filter((card) => !/policy-\d\.yaml/.test(card))).toEqual([]);
  expect(cards[0]).toMatch(/Under policy-0.yaml.*<b>4<\/b><span>refused/s);
  expect(cards[1]).toMatch(/Under policy-1.yaml.*<b>3<\/b><span>refused/s);
});

test('the algorithms show their queue, and the peak of what the limit matches', async () => {
  const policy = policyOf({ login: { rate: '2/min', match: { path: '/login' } } });
  const lines = [
    ...Array(9).fill(combined(0)),
    ...Array(5).fill(combined(0, '192.0.2.1', 'GET /login')),
  ];
  const html = join(tempFolder(), 'report.html');
  const { algorithms } = (await jsonFrom('replay', policy, fileOf(lines), '--html', html)).limits
    .login;
  expect(algorithms).toMatchObject({
    'token-bucket': { numbers: '2/min', peakPerSecond: 2 },
    'leaky-bucket': { numbers: expect.stringMatching(/queue 1$/), peakPerSecond: 1 },
  });
  expect(readFileSync(html, 'utf8')).toMatch(/<td[^>]*>leaky-bucket: 2\/min.*queue 1</);
});

test('the headline says what was left out, and the page has no text of a skipped line', async () => {
  const policy = policyOf({ client: { rate: '9/h' }, team: { rate: '1/h', by: 'header:team' } });
  const lines = [combined(0), combined(1), 'GET /?token=hunter2'];
  const { text, html } = await reportOn(policy, lines);
  for (const top of [text.split('\n\n')[0], html.split('class="figures"')[0]]) {
    expect(top).toMatch(/Skipped: 1 of 3 lines \(33.3%\).*Not replayed: 1 of the 2 limits/s);
  }
  expect(html).toContain('access.log:3: it is not in the format');
  const json = JSON.stringify(await jsonFrom('replay', policy, fileOf(lines)));
  expect(html + json + (await weirgate(['suggest', fileOf(lines)])).stdout).not.toContain(
    'hunter2',
  );
});

test('a comparison names both policies and the log, counts its lists, and has keys as logged', async () => {
  const keys = ['@alice', 'a|b', '=SUM(A1)', '50%7C'];
  const rows = [...keys, 'last'].flatMap((key) => Array(2).fill(`${iso(0)},${key}`));
  const policy = policyOf({ ip: { rate: '1/h' }, own: { rate: '1/h', by: 'consumer' } });
  const other = fileOf(stringify({ limits: { ip: { rate: '9/h' } } }), 'looser.yaml');
  const flags = ['--key', 'who', '--compare', other, '--top', '4'];
  const { text } = await reportOn(policy, ['time,who', ...rows], ...flags);
  expect(text).toMatch(
    /csv log: access.log.*5 clients would gain by looser.yaml in place of policy.yaml/s,
  );
  expect(text.match(/the first 4 of 5/g)).toHaveLength(3);
  for (const key of keys) expect(text.split(`\n  ${key}  `), key).toHaveLength(4);
});

test('shadows and estimates are marked, and only all is 100%', async () => {
  const trial = { rate: '9/h', shadow: true, cost: 5, settle: 'header:x-used' };
  const { html } = await reportOn(policyOf({ trial }), [combined(0), combined(0)]);
  for (const mark of [
    'shadow, estimated costs',
    'Hit hardest by trial (shadow) in policy.yaml',
    'is a shadow',
  ]) {
    expect(html).toContain(mark);
  }
  expect([9996, 10_000, 1].map((part) => share(part, 10_000))).toEqual([
    '>99.9%',
    '100.0%',
    '<0.1%',
  ]);
});

/** The texts that pass the edge of their cell or their card, or that run into their neighbour. */
function misfits() {
  const boxOf = (element) => {
    const range = document.createRange();
    range.selectNodeContents(element);
    return range.getBoundingClientRect();
  };
  const isMisfit = (element) => {
    const { left, right, width } = boxOf(element);
    const card = element.closest('section').getBoundingClientRect();
    const next = element.nextElementSibling;
    return (
      width === 0 || left < card.left || right > card.right || (next && right > boxOf(next).left)
    );
  };
  return [...document.querySelectorAll('th, td, .x span')]
    .filter(isMisfit)
    .map((each) => each.textContent);
}

/** The figures and time labels that leave their card, or that touch another. */
function collisions() {
  const texts = [...document.querySelectorAll('.figures b, .x span')].flatMap((element) => {
    const range = document.createRange();
    range.selectNodeContents(element);
    const box = range.getBoundingClientRect();
    return box.width > 0 ? [{ element, box }] : [];
  });
  const touch = (a, b) =>
    a.left < b.right + 4 && b.left < a.right + 4 && a.top < b.bottom && b.top < a.bottom;
  return texts
    .filter(
      ({ element, box }) =>
        box.right > element.closest('section').getBoundingClientRect().right ||
        texts.some((other) => other.box !== box && touch(box, other.box)),
    )
    .map(({ element }) => element.textContent);
}

test.each([
  ['seconds', 0.5],
  ['days', 7200],
])('large numbers and labels of %s fit a screen of 360 px', async (_, step) => {
  const rows = Array.from({ length: 70 }, (_, i) => `${iso(i * step)},987654321000`);
  const policy = policyOf({ tokens: { rate: '1000000000/min', by: 'global' } });
  const { url } = await reportOn(policy, ['time,used', ...rows], '--cost', 'used');
  const page = await openPage({ viewport: { width: 360, height: 700 } });
  await page.goto(url);
  expect(await page.evaluate(collisions)).toEqual([]);
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
});

test('in print, a table repeats its header, and its last row stays with its footnote', async () => {
  const rows = ['a', 'a', 'b', 'b'].map((who) => `${iso(0)},${who}`);
  const policy = policyOf({ client: { rate: '1/h' } });
  const { url } = await reportOn(policy, ['time,who', ...rows], '--key', 'who');
  const page = await openPage();
  await page.goto(url);
  await page.emulateMedia({ media: 'print' });
  const stylesOf = (selector, property) =>
    page
      .locator(selector)
      .evaluateAll(
        (all, name) => [...new Set(all.map((each) => getComputedStyle(each)[name]))],
        property,
      );
  expect(await stylesOf('table > :has(th)', 'display')).toEqual(['table-header-group']);
  expect(await stylesOf('table ~ p', 'breakBefore')).toEqual(['avoid']);
});

function fillColoursIn(pdf) {
  const streams = pdf.toString('latin1').matchAll(/FlateDecode[^>]*>> stream\n(.*?)\nendstream/gs);
  const drawn = [...streams].map(([, bytes]) => inflateSync(Buffer.from(bytes, 'latin1'))).join();
  return [...drawn.matchAll(/([\d.]+) ([\d.]+) ([\d.]+) rg/g)].map(
    ([, ...parts]) => `rgb(${parts.map((part) => Math.round(part * 255)).join(', ')})`,
  );
}

test('a page on 83 hours can be read, on a narrow screen and on paper', async () => {
  const who = `customer-${'x'.repeat(90)}`;
  const times = [
    ...Array.from({ length: 84 }, (_, hour) => hour * 3600),
    ...Array(312).fill(30 * 3600),
  ];
  const rows = times.sort((a, b) => a - b).map((at) => `${iso(at)},${who},1000000`);
  const policy = policyOf({ 'tokens-for-each-customer': { rate: '5000000/min' } });
  const { url } = await reportOn(
    policy,
    ['time,who,used', ...rows],
    '--key',
    'who',
    '--cost',
    'used',
  );
  const page = await openPage({ viewport: { width: 667, height: 375 } });
  await page.goto(url);
  const text = await page.locator('body').innerText();
  expect(text).toContain(
    'The worst 30 min began at 2030-03-15 18:00:00 UTC, with 308 of 313 requests refused.',
  );
  expect(text).toContain("token-bucket (the policy's)");
  expect(text).toMatch(/Mean and longest delay.*leaky-bucket[^\n]*\d\ss, [\d.]+\ss/s);
  const labels = await page
    .locator('.x')
    .evaluateAll((axes) => axes.map((axis) => axis.children.length));
  expect(labels).toEqual(Array(7).fill(7));
  expect(await page.evaluate(misfits)).toEqual([]);

  await page.emulateMedia({ media: 'print' });
  const legend = await page
    .locator('.legend rect')
    .evaluateAll((keys) => [...new Set(keys.map((key) => getComputedStyle(key).fill))]);
  expect(legend).toHaveLength(3);
  // With the bars gone, only a legend can put its colours on the paper.
  await page.locator('.chart g').evaluateAll((bars) => bars.map((bar) => bar.remove()));
  for (const [format, widthMm] of Object.entries({ A4: 210, Letter: 215.9 })) {
    await page.setViewportSize({ width: Math.floor(((widthMm - 24) * 96) / 25.4), height: 900 });
    expect(await page.evaluate(misfits)).toEqual([]);
    expect(fillColoursIn(await page.pdf({ format }))).toEqual(expect.arrayContaining(legend));
  }
});
