import { once } from 'node:events';
import { gzipSync } from 'node:zlib';
import Anthropic from '@anthropic-ai/sdk';
import { GoogleGenAI } from '@google/genai';
import OpenAI from 'openai';
import { describe, expect, test } from 'vitest';
import { AnswerReader } from '../../../src/metering/answer/reader.ts';
import { APIS } from '../../../src/metering/llm/apis/index.ts';
import { inputOf } from '../../../src/metering/llm/step.ts';
import { UnaskedUsageFilter } from '../../../src/metering/llm/unasked-usage.ts';
import { atOnce, forThisTest, PATIENT } from '../../support/fleet.js';
import { call, sendRaw } from '../../support/http.js';
import { budget, messages, setUp } from '../../support/llm.js';
import { answerTo, INPUT, OUTPUT, provider, WORDS } from '../../support/provider.js';
import { seededDraws } from '../../support/random.js';
import { startRedis } from '../../support/redis-servers.js';

const WHOLE = { total: INPUT + OUTPUT, input: INPUT, output: OUTPUT };
const usageAt = (path) =>
  path.endsWith('embeddings') ? { total: INPUT, input: INPUT, output: 0 } : WHOLE;
const CALLS = [
  ...['/v1/chat/completions', '/v1/completions', '/v1/responses', '/v1/messages'].flatMap(
    (path) => [
      [path, {}],
      [path, { stream: true }],
    ],
  ),
  ['/v1/chat/completions', { stream: true, stream_options: { include_usage: true } }],
  ['/v1/chat/completions', { stream: true, stream_options: { include_usage: false } }],
  ['/v1/embeddings', {}],
  ['/v1beta/models/g:generateContent', {}],
  ['/v1beta/models/g:streamGenerateContent?alt=sse', {}],
];

test('every API is charged its usage, plain or compressed, and its caller gets what it would have without us', {
  timeout: 30_000,
}, async () => {
  const gateway = await setUp();
  for (const [path, body] of CALLS) {
    const plain = await call(gateway.upstream.url, path, {
      method: 'POST',
      body: JSON.stringify(body),
    });
    for (const script of [
      {},
      { bytewise: true },
      { coding: 'gzip', bytewise: true },
      { coding: 'br' },
    ]) {
      const direct = await call(gateway.upstream.url, path, {
        method: 'POST',
        body: JSON.stringify(body),
        headers: { 'x-script': JSON.stringify(script) },
      });
      const { bytes, headers } = await gateway.post(path, body, script);
      const expected = (headers['content-encoding'] ? direct : plain).bytes.toString('latin1');
      expect(
        [bytes.toString('latin1'), await gateway.charged()],
        JSON.stringify([path, body, script]),
      ).toEqual([expected, usageAt(path)]);
    }
  }
});

test.each(CALLS)('%s with %j is read the same when it is cut at any byte', (path, body) => {
  const textFor = (call) =>
    [answerTo(path, call)]
      .flat()
      .map((each) => (typeof each === 'string' ? each : JSON.stringify(each)))
      .join('');
  const bytes = Buffer.from(textFor({ ...body, stream_options: { include_usage: true } }));
  const unasked = Buffer.from(textFor({ stream: true })).toString('latin1');
  for (let cut = 0; cut <= bytes.length; cut++) {
    const [reader, filter, pieces] = [
      new AnswerReader(
        { apis: APIS.filter((api) => api.path.test(path.split('?')[0].toLowerCase())), answers: 1 },
        [],
        'whole',
      ),
      new UnaskedUsageFilter(),
      [bytes.subarray(0, cut), bytes.subarray(cut)],
    ];
    for (const piece of pieces) reader.push(piece);
    reader.end();
    const [step] = reader.usage.steps;
    expect([inputOf(step), step.output]).toEqual([INPUT, usageAt(path).output]);
    if (body.stream && path.endsWith('completions'))
      expect(
        pieces.map((piece, i) => filter.push(piece.toString('latin1'), i === 1)).join(''),
      ).toBe(unasked);
  }
});

describe("the makers' SDKs", () => {
  const clientsOf = ({ url }) => ({
    openai: new OpenAI({ baseURL: `${url}/v1`, apiKey: 'ann-key' }),
    anthropic: new Anthropic({ baseURL: url, apiKey: 'ann-key' }),
    gemini: new GoogleGenAI({
      apiKey: 'ann-key',
      vertexai: false,
      httpOptions: { baseUrl: url, retryOptions: { attempts: 4 } },
    }),
  });
  async function joined(stream, textOf) {
    let text = '';
    for await (const event of await stream) text += textOf(event) ?? '';
    return text;
  }
  const talks = ({ openai, anthropic, gemini }) => [
    async () =>
      (await openai.chat.completions.create({ model: 'm', messages })).choices[0].message.content,
    () =>
      joined(
        openai.chat.completions.create({ model: 'm', messages, stream: true }),
        ({ choices }) => choices[0].delta.content,
      ),
    () =>
      joined(
        openai.responses.create({ model: 'm', input: 'Hi', stream: true }),
        ({ delta }) => delta,
      ),
    async () =>
      (await anthropic.messages.create({ model: 'm', max_tokens: 50, messages })).content[0].text,
    () =>
      joined(
        anthropic.messages.create({ model: 'm', max_tokens: 50, messages, stream: true }),
        ({ delta }) => delta?.text,
      ),
    async () => (await gemini.models.generateContent({ model: 'm', contents: 'Hi' })).text,
    () =>
      joined(
        gemini.models.generateContentStream({ model: 'm', contents: 'Hi' }),
        ({ text }) => text,
      ),
  ];

  test("use their own keys, and the provider sees only the gateway's", async () => {
    const gateway = await setUp();
    for (const talk of talks(clientsOf(gateway)))
      expect([await talk(), await gateway.charged()]).toEqual([WORDS.join(''), WHOLE]);
    expect(JSON.stringify(gateway.upstream.requests.map(({ headers }) => headers))).not.toContain(
      'ann-key',
    );
    expect((await gateway.api('GET /api/usage')).usage).toMatchObject([
      { tenant: 'acme', tokens: { total: 7 * WHOLE.total } },
    ]);
    expect((await call(gateway.admin, '/metrics')).text).toContain(
      `weirgate_tokens_total{limit="output",basis="reported"} ${7 * OUTPUT}`,
    );
  });

  test('wait and retry by themselves, and give up on a spent budget', async () => {
    const gateway = await setUp({
      pace: { rate: '1/s', by: 'tenant' },
      daily: { rate: '4/day', by: 'tenant' },
      total: budget('total'),
    });
    const [openai, , , anthropic, , gemini] = talks(clientsOf(gateway));
    for (const talk of [openai, openai, anthropic, gemini])
      expect(await talk()).toBe(WORDS.join(''));
    await expect(openai()).rejects.toMatchObject({ status: 429, code: 'rate_limit_exceeded' });
    await expect(anthropic()).rejects.toBeInstanceOf(Anthropic.RateLimitError);
  });
});

describe('a reservation', () => {
  const unmetered = (request, response) => request.resume().on('end', () => response.end('<html>'));

  test('is the input and the most output asked for, and stands when the answer cannot be read', async () => {
    const gateway = await setUp(undefined, unmetered);
    const image = {
      type: 'image_url',
      image_url: { url: `data:image/png;base64,${'A'.repeat(2_000_000)}` },
    };
    for (const [path, body, output, least, most] of [
      ['/chat/completions', { messages, max_tokens: 100, n: 3 }, 300, 4, 12],
      [
        '/chat/completions',
        { messages: [{ content: [image] }], max_tokens: null, max_completion_tokens: 5 },
        5,
        1000,
        1020,
      ],
      [
        '/chat/completions',
        { max_tokens: -1, MAX_COMPLETION_TOKENS: 1, max_output_tokens: 1 },
        1000,
        0,
        0,
      ],
      ['/completions', { prompt: ['a', 'b'], max_tokens: 10 }, 20, 2, 4],
      ['/embeddings', { input: Array(500).fill(7) }, 0, 500, 500],
      [
        '/models/g:generateContent',
        { generationConfig: { maxOutputTokens: 7 }, contents: 'word '.repeat(1000) },
        7,
        900,
        1100,
      ],
      ['/embeddings/../messages', { max_tokens: 9 }, 9, 0, 0],
      ['/messages/count_tokens', { messages }, 0, 0, 0],
    ]) {
      expect((await gateway.post(path, body)).text).toBe('<html>');
      const charged = await gateway.charged();
      expect(
        [charged.output, charged.input >= least && charged.input <= most],
        JSON.stringify([path, charged]),
      ).toEqual([output, true]);
    }
    await gateway.send('ann-key', '/v1/models');
    expect((await gateway.charged()).total).toBe(0);
    expect((await call(gateway.admin, '/metrics')).text).toContain(
      'weirgate_unreadable_costs_total{limit="total"} 7',
    );
  });

  test('whose input can never fit is refused with both numbers, in a form that makes no agent change its model', async () => {
    const gateway = await setUp({ total: budget('total', { burst: 900 }) });
    const refused = await gateway.post('/messages', {
      max_tokens: 1,
      system: 'word '.repeat(1000),
    });
    expect([refused.status, refused.json().error.type]).toEqual([400, 'billing_error']);
    expect(refused.json().error.message).toMatch(/costs 1\d{3}, .* total .* 900/);
    expect((await gateway.post('/messages', { max_tokens: 128_000, messages })).status).toBe(200);
  });

  test.each([
    ['/v1/realtime', 400],
    ['/v1/responses', 426],
  ])('cannot stand for a WebSocket to %s', async (path, status) => {
    const gateway = await setUp({ output: budget('output') });
    const handshake = `GET ${path} HTTP/1.1\r\nhost: a\r\nx-api-key: ann-key\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n`;
    expect(await sendRaw(gateway.url, handshake)).toMatch(
      new RegExp(`^HTTP/1.1 ${status}.*CANNOT_METER`, 's'),
    );
  });

  test('is not lowered by naming another API in a header', async () => {
    const gateway = await setUp({ output: budget('output') }, unmetered);
    await gateway.post('/messages', { max_tokens: 5000 }, {}, { 'x-original-url': '/embeddings' });
    expect(await gateway.charged()).toEqual({ output: 5000 });
  });

  test('cannot stand for work whose usage the answer would not have', async () => {
    const gateway = await setUp();
    for (const [path, body] of [
      ['/v1/responses', { background: true }],
      ['/v1/messages/batches', {}],
      ['/v1/realtime/client_secrets', {}],
      ['/v1beta/models/g:generateContent?fields=candidates', {}],
    ]) {
      expect((await gateway.post(path, body)).json().error.code, path).toBe('CANNOT_METER');
    }
    expect((await gateway.post('/v1/responses', { background: false })).status).toBe(200);
  });

  test("is given back for an upstream's error, and kept for our own 504", async () => {
    const handler = (request, response) =>
      request.url.endsWith('messages') && response.writeHead(529).end('{"error":{}}');
    const gateway = await setUp({ output: budget('output') }, handler, { timeout: '500ms' });
    expect([(await gateway.post('/messages', {})).status, await gateway.charged()]).toEqual([
      529,
      { output: 0 },
    ]);
    expect([(await gateway.post('/responses', {})).status, await gateway.charged()]).toEqual([
      504,
      { output: 1000 },
    ]);
  });

  test('keeps 200 calls at once on two gateways within the limit', async () => {
    const redis = await forThisTest(startRedis());
    const limits = { total: budget('total', { burst: 50_000 }) };
    const gateways = await atOnce(2, () =>
      setUp(limits, provider, { store: { url: redis.url, timeout: PATIENT } }),
    );
    const random = seededDraws(1);
    const used = await atOnce(200, async (i) => {
      const [input, output] = [100 + random(2000), 10 + random(400)];
      const body = { prompt: Array(input).fill(1), max_tokens: output, stream: true };
      const { status } = await gateways[i % 2].post('/completions', body, {
        input,
        output,
        pauseAt: 1,
        pauseMs: 300,
      });
      return status === 200 ? input + output : 0;
    });
    const total = used.reduce((a, b) => a + b);
    expect([total <= 50_000, total > 47_000]).toEqual([true, true]);
  });
});

describe('a caller who hangs up', () => {
  async function hangUp(request) {
    const [response] = await once(request, 'response');
    await once(
      response.on('error', () => {}),
      'data',
    );
    request.destroy();
  }

  test.each(['/chat/completions', '/responses', '/messages', '/m:streamGenerateContent'])(
    'just before the usage of %s saves nothing',
    async (path) => {
      const gateway = await setUp();
      await hangUp(
        gateway.begin(path, { stream: true }, { output: 5000, pauseAt: 3, pauseMs: 300 }),
      );
      await expect.poll(gateway.spent).toEqual({ total: INPUT + 5000, input: INPUT, output: 5000 });
    },
  );

  test('early in a long answer pays for about what was made, and the call is cancelled', async () => {
    const gateway = await setUp();
    const script = { words: Array(300).fill(' word'), pauseAt: 101, pauseMs: 600_000 };
    await hangUp(gateway.begin('/messages', { stream: true, max_tokens: 50_000 }, script));
    await expect.poll(gateway.spent).toEqual({ total: INPUT + 127, input: INPUT, output: 127 });
    await expect.poll(() => gateway.upstream.requests[0].socket.destroyed).toBe(true);
  });

  test('after naming a stored conversation pays for that input', async () => {
    const gateway = await setUp();
    const body = { stream: true, previous_response_id: 'r' };
    await hangUp(gateway.begin('/responses', body, { input: 150_000, pauseAt: 3, pauseMs: 3000 }));
    await expect.poll(gateway.spent).toMatchObject({ input: 150_000, output: OUTPUT });
  });

  test('before a stream begins pays for the silence, and not its whole reservation', async () => {
    const gateway = await setUp({ output: budget('output') }, () => {});
    const request = gateway.begin('/responses', { stream: true, max_output_tokens: 60_000 });
    await expect.poll(() => gateway.upstream.requests).toHaveLength(1);
    request.destroy();
    await expect.poll(async () => (await gateway.spent()).output).toBeLessThan(4096);
    expect((await gateway.spent()).output).toBeGreaterThanOrEqual(100);
  });

  test('before a settle trailer saves nothing', async () => {
    const gateway = await setUp(
      { points: budget(undefined, { settle: 'header:x-cost' }) },
      (_, response) => {
        response.write('[DONE]');
        response.addTrailers({ 'x-cost': 1200 });
        setTimeout(() => response.end(), 300);
      },
    );
    await hangUp(gateway.begin('/', {}));
    await expect.poll(gateway.spent).toEqual({ points: 1200 });
  });
});

test('a limit by model reads the body or the path', async () => {
  const gateway = await setUp({
    tpm: budget('output', { burst: 1005, by: ['tenant', 'body:model'], fingerprint: false }),
  });
  const statuses = [];
  for (const [path, model] of [
    ['/messages', 'a'],
    ['/models/A:generateContent'],
    ['/models/b:generateContent'],
    ['/responses', 'b'],
    ['/responses', 'c'],
  ]) {
    statuses.push((await gateway.post(path, { model })).status);
  }
  expect(statuses).toEqual([200, 429, 200, 429, 200]);
});

test('no caller can ask for an answer that cannot be read, or hide a stream in a compressed body', async () => {
  const gateway = await setUp();
  await gateway.post(
    '/messages',
    {},
    {},
    { 'accept-encoding': 'zstd, gzip;q=0.5, *', range: 'bytes=0-9' },
  );
  const { headers } = gateway.upstream.requests[0];
  expect([headers['accept-encoding'], headers.range, await gateway.charged()]).toEqual([
    'gzip;q=0.5',
    undefined,
    WHOLE,
  ]);
  await gateway.post(
    '/chat/completions',
    gzipSync('{"stream":1}'),
    {},
    { 'content-encoding': 'gzip' },
  );
  expect(await gateway.charged()).toEqual(WHOLE);
});

test('a repeated stream_options hides no usage, and a long seed stays whole', async () => {
  const gateway = await setUp();
  const repeated = '{"stream":true,"stream_options":{"include_usage":true},"stream_options":{}}';
  await gateway.post('/chat/completions', Buffer.from(repeated));
  expect(await gateway.charged()).toEqual(WHOLE);
  const echo = await setUp(undefined, (request, response) => request.pipe(response));
  const seeded = '{"stream":true,"stream_options":null,"seed":1234567890123456789}';
  expect((await echo.post('/chat/completions', Buffer.from(seeded))).text).toBe(
    seeded.replace('null', '{"include_usage":true}'),
  );
});

test('settle reads a field of any JSON answer', async () => {
  const answer = JSON.stringify({
    data: { cost: 1 },
    extensions: { cost: { actualQueryCost: 42 } },
  });
  const limits = {
    points: budget(undefined, { cost: 100, settle: 'body:extensions.cost.actualQueryCost' }),
  };
  const gateway = await setUp(limits, ({ url }, response) =>
    response.setHeader('content-encoding', 'gzip').end(url === '/' ? gzipSync(answer) : 'damaged'),
  );
  await gateway.post('/', {});
  expect(await gateway.charged()).toEqual({ points: 42 });
  expect([(await gateway.post('/other', {})).text, await gateway.charged()]).toEqual([
    'damaged',
    { points: 100 },
  ]);
});
