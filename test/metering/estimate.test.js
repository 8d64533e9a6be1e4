import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { JsonScanner } from '../../src/metering/json-scanner.ts';
import { PromptEstimate } from '../../src/metering/llm/prompt-estimate.ts';

function estimate(body, step = 4096) {
  const prompt = new PromptEstimate();
  const scanner = new JsonScanner({
    wants: () => 0,
    string: prompt.addString.bind(prompt),
    word: prompt.addNumber.bind(prompt),
  });
  const bytes = Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
  for (let at = 0; at < bytes.length; at += step) scanner.push(bytes.subarray(at, at + step));
  return prompt;
}

const image = `iVBORw0K${randomBytes(360_000).toString('base64')}`;
const inMessage = (part) => ({ messages: [{ content: [part] }] });
const toolInput = (field) =>
  inMessage({ input: { rows: Array(200).fill({ [field]: 'https://a.example/1' }) } });

test.each([
  ['an image under result', { input: [{ result: image }] }, 1000, 1010],
  ['an image under images', { messages: [{ images: [image] }] }, 1000, 1010],
  ['an image under bytes', inMessage({ image: { source: { bytes: image } } }), 1000, 1010],
  ['a data URL', inMessage({ image_url: { url: `data:image/png;base64,${image}` } }), 1000, 1010],
  ['an image by its URL', inMessage({ image_url: { url: 'https://a.example/a.png' } }), 1000, 1010],
  ['sealed reasoning', { input: [{ encrypted_content: image }] }, 0, 5],
  [
    'text under signature in a schema',
    { tools: [{ parameters: { signature: 'a_word_'.repeat(9000) } }] },
    15_000,
    50_000,
  ],
  ['short strings under data', toolInput('data'), 1000, 3000],
  ['short strings under url', toolInput('url'), 1000, 3000],
  ['short strings under image_url', toolInput('image_url'), 1000, 3500],
  ['base64 where a model reads it as text', inMessage({ text: image }), 200_000, 400_000],
  ['text that starts like a file', inMessage({ data: `${image} and more` }), 200_000, 400_000],
  [
    'text under the name of a file',
    inMessage({ source: { data: 'word '.repeat(10_000) } }),
    9000,
    11_000,
  ],
  [
    'text in the keys of a tool call',
    inMessage({ input: { ['word '.repeat(10_000)]: 1 } }),
    9000,
    11_000,
  ],
])('%s', (_, body, least, most) => {
  expect(estimate(body).tokens).toBeGreaterThanOrEqual(least);
  expect(estimate(body).tokens).toBeLessThanOrEqual(most);
});

test('a text has one estimate, however it is escaped or cut', () => {
  const body = JSON.stringify({
    prompt: 'Héllo, "wörld"\n\t世界 😀 x1 \\ supercalifragilisticexpialidocious',
  });
  const escaped = body.replace(
    /[^ -~]/g,
    (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  const { tokens } = estimate(body);
  expect(
    [estimate(body, 1), estimate(escaped), estimate(escaped, 1)].map((each) => each.tokens),
  ).toEqual([tokens, tokens, tokens]);
});
