// What each API's answers are charged, in tokens and in money, and which calls are free or refused.

import { once } from 'node:events';
import { json } from 'node:stream/consumers';
import { crc32 } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { call } from '../../support/http.js';
import { budget, messages, setUp } from '../../support/llm.js';

const prices = {
  m: { input: 1.25, cachedInput: 0.125, cacheWrite: 1.5625, cacheWrite1h: 2.5, output: 10.1 },
  big: { input: 15, output: 75 },
  long: {
    input: 1,
    output: 2,
    above: { 200000: { input: 3 } },
    tiers: { priority: { output: 7 }, flex: { output: 1 } },
    audioInput: 30,
    audioOutput: 60,
    imageOutput: 100,
  },
  'free-*': { input: 0, output: 0 },
  embedder: { input: 0.02 },
};
const money = (more) => ({ rate: '$1000/month', algorithm: 'fixed-window', by: 'tenant', ...more });
const LIMITS = {
  total: budget('total'),
  uncached: budget('total', { cached: false }),
  money: money(),
};

const whole = (answer) => ['application/json', JSON.stringify(answer)];
const events = (...all) => [
  'text/event-stream',
  all.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(''),
];
const lines = (...all) => [
  'application/x-ndjson',
  all.map((line) => `${JSON.stringify(line)}\n`).join(''),
];

function frames(...all) {
  const uint32 = (number) => Buffer.from(number.toString(16).padStart(8, '0'), 'hex');
  const sealed = (...parts) => Buffer.concat([...parts, uint32(crc32(Buffer.concat(parts)))]);
  const headers = Buffer.from('\x0d:message-type\x07\x00\x05event');
  const frame = (payload) =>
    sealed(
      sealed(uint32(16 + headers.length + payload.length), uint32(headers.length)),
      headers,
      payload,
    );
  return [
    'application/vnd.amazon.eventstream',
    Buffer.concat(all.map((each) => frame(Buffer.from(JSON.stringify(each))))),
  ];
}

/** A gateway whose provider gives whichever answer a call is made with, in two pieces. */
async function withAnswers(limits = LIMITS) {
  let next = whole({});
  const handler = async (request, response) => {
    await once(request.resume(), 'end');
    const [type, body, headers] = next;
    response
      .writeHead(200, { 'content-type': type, ...headers })
      .write(Buffer.from(body).subarray(0, 20));
    setImmediate(() => response.end(Buffer.from(body).subarray(20)));
  };
  const gateway = await setUp(limits, handler, { prices });
  gateway.exchange = async (path, body, answer) => {
    next = answer;
    const response = await gateway.post(path, body);
    return { ...response, charged: await gateway.charged() };
  };
  return gateway;
}

const chat = {
  prompt_tokens: 1001,
  prompt_tokens_details: { cached_tokens: 603 },
  completion_tokens: 57,
};
const responses = {
  input_tokens: 1001,
  input_tokens_details: { cached_tokens: 603, cache_write_tokens: 98 },
  output_tokens: 57,
};
const anthropic = {
  input_tokens: 300,
  cache_read_input_tokens: 603,
  cache_creation_input_tokens: 98,
  cache_creation: { ephemeral_1h_input_tokens: 31 },
  output_tokens: 57,
};
const gemini = {
  promptTokenCount: 901,
  toolUsePromptTokenCount: 100,
  cachedContentTokenCount: 603,
  candidatesTokenCount: 50,
  thoughtsTokenCount: 7,
};
const interaction = {
  total_input_tokens: 901,
  total_tool_use_tokens: 100,
  total_cached_tokens: 603,
  total_output_tokens: 50,
  total_thought_tokens: 7,
};
const llama = (index, tokens_predicted, more) => ({
  index,
  content: 'a',
  tokens_evaluated: 1001,
  tokens_predicted,
  ...more,
});
const bedrock = {
  inputTokens: 300,
  cacheReadInputTokens: 603,
  cacheWriteInputTokens: 98,
  cacheDetails: [{ ttl: '1h', inputTokens: 31 }],
  outputTokens: 57,
};
const ollama = { done: true, prompt_eval_count: 1001, eval_count: 57 };
const step = (type, input_tokens, output_tokens, model) => ({
  type,
  input_tokens,
  output_tokens,
  model,
});
const withSteps = (totals, ...iterations) => ({
  ...totals,
  type: undefined,
  model: undefined,
  iterations,
});
const advised = withSteps(
  step('', 1000, 100),
  step('message', 400, 40),
  step('advisor_message', 90_000, 2000, 'big'),
  step('message', 600, 60),
);
const fellBack = withSteps(
  step('', 50_000, 100),
  step('message', 50_000, 4000, 'm'),
  step('fallback_message', 50_000, 100, 'big'),
);
const compacted = withSteps(step('', 10, 2), step('compaction', 900, 2));

// The millionths are worked out by hand from `prices`, and rounded up.
const PLAIN = { total: 1058, uncached: 1058, money: 1827 }; // 1001 × 1.25 + 57 × 10.1
const CACHED = { total: 1058, uncached: 455, money: 1149 }; // 398 × 1.25 + 603 × 0.125 + 575.7
const WRITTEN = { ...CACHED, money: 1180 }; // 300 × 1.25 + 75.375 + 98 × 1.5625 + 575.7
const WRITTEN_1H = { ...CACHED, money: 1209 }; // 375 + 75.375 + 67 × 1.5625 + 31 × 2.5 + 575.7
const flat = (tokens, money) => ({ total: tokens, uncached: tokens, money });

const CASES = [
  ['/v1/chat/completions', CACHED, whole({ usage: chat }), events({ choices: [], usage: chat })],
  [
    '/v1/responses',
    WRITTEN,
    whole({ usage: responses }),
    events({ type: 'response.completed', response: { usage: responses } }),
  ],
  [
    '/v1/messages',
    WRITTEN_1H,
    whole({ usage: anthropic }),
    events(
      { type: 'message_start', message: { usage: { ...anthropic, output_tokens: 1 } } },
      {
        type: 'message_delta',
        delta: { stop_reason: 'end_turn' },
        usage: { input_tokens: null, output_tokens: 57 },
      },
    ),
  ],
  ['/v1beta/models/m:generateContent', CACHED, whole({ usageMetadata: gemini })],
  [
    '/v1beta/models/m:streamGenerateContent',
    CACHED,
    whole([{ usageMetadata: { promptTokenCount: 901 } }, { usageMetadata: gemini }]),
    events({ usageMetadata: gemini }),
  ],
  [
    '/v1beta/interactions',
    CACHED,
    whole({ usage: interaction }),
    events({ event_type: 'interaction.completed', interaction: { usage: interaction } }),
  ],
  ['/api/chat', PLAIN, whole(ollama), lines({ message: { content: 'a' }, done: false }, ollama)],
  ['/api/generate', flat(0, 0), whole({ done: true, done_reason: 'load' })],
  ['/api/embed', flat(1001, 1252), whole({ embeddings: [[0.1]], prompt_eval_count: 1001 })],
  [
    '/completion',
    CACHED,
    whole(llama(0, 57, { timings: { cache_n: 603 } })),
    events(llama(0, 1), llama(0, 57, { stop: true, timings: { cache_n: 603 } })),
  ],
  [
    '/completions',
    flat(2116, 3654),
    whole([llama(0, 57), llama(1, 57)]),
    events(llama(0, 1), llama(1, 57), llama(0, 57)),
  ],
  ['/model/m/converse', WRITTEN_1H, whole({ usage: bedrock })],
  ['/model/m/converse-stream', WRITTEN_1H, frames({ delta: { text: 'a' } }, { usage: bedrock })],
  [
    '/api/chat',
    flat(57, 576),
    whole({ done: true, eval_count: 57 }),
    lines({ done: true, eval_count: 57 }),
  ],
  [
    '/v1/chat/completions',
    PLAIN,
    whole({ usage: { input_tokens: 1001, output_tokens: 57, total_tokens: 1058 } }),
  ],
  ['/v1/embeddings', flat(1001, 1252), whole({ usage: { total_tokens: 1001 } })],
  ['/v1/responses', WRITTEN, whole({ status: 'failed', usage: responses })],
  // 1000 × 1.25 + 100 × 10.1 + 90,000 × 15 + 2000 × 75
  [
    '/v1/messages',
    flat(93_100, 1_502_260),
    whole({ usage: advised }),
    events({ type: 'message_delta', usage: advised }),
  ],
  // 50,000 × 1.25 + 4000 × 10.1 + 50,000 × 15 + 100 × 75
  [
    '/v1/messages',
    flat(104_100, 860_400),
    whole({ usage: fellBack }),
    events({ type: 'message_delta', usage: fellBack }),
  ],
  [
    '/v1/messages',
    flat(914, 1178),
    whole({ usage: compacted }),
    events({ type: 'message_delta', usage: compacted }),
  ],
  [
    '/v1/responses',
    flat(0, 0),
    whole({ status: 'failed', usage: null }),
    events({ type: 'response.failed', response: { usage: null } }),
  ],
];

test('every API is charged its reported usage and its exact price, streamed or not', async () => {
  const gateway = await withAnswers();
  for (const [path, expected, ...answers] of CASES)
    for (const answer of answers) {
      const body = {
        model: 'm',
        messages,
        stream: answer[0] !== 'application/json',
        stream_options: { include_usage: true },
      };
      const { charged, bytes } = await gateway.exchange(path, body, answer);
      expect(charged, `${path} ${answer[1]}`).toEqual(expected);
      expect(bytes.equals(Buffer.from(answer[1]))).toBe(true);
    }
});

test.each([
  ['long input', { model: 'long' }, 200_001, 600_023],
  ['input up to the threshold', { model: 'LONG' }, 200_000, 200_020],
  ['a tier of service', { model: 'long', service_tier: 'priority' }, 10, 80],
  [
    'the dearest of its fallbacks, until the answer names one',
    { model: 'm', models: ['big'] },
    10,
    900,
  ],
])('the price follows %s', async (_, body, prompt_tokens, money) => {
  const gateway = await withAnswers();
  const answer = whole({ usage: { prompt_tokens, completion_tokens: 10 } });
  expect((await gateway.exchange('/chat/completions', body, answer)).charged.money).toBe(money);
});

test('the answer says which tier and which kinds of token are paid for', async () => {
  const gateway = await withAnswers();
  const usage = { prompt_tokens: 10, completion_tokens: 10 };
  const sound = {
    ...usage,
    prompt_tokens_details: { audio_tokens: 4 },
    completion_tokens_details: { audio_tokens: 5 },
  };
  const picture = {
    promptTokenCount: 10,
    candidatesTokenCount: 10,
    candidatesTokensDetails: [
      { modality: 'TEXT', tokenCount: 1 },
      { modality: 'IMAGE', tokenCount: 9 },
    ],
  };
  const gemini = '/models/long:generateContent';
  for (const [asked, answer, money, path = '/chat/completions'] of [
    [{ service_tier: 'flex' }, { usage }, 30],
    [{ service_tier: 'flex' }, { usage, service_tier: 'flex' }, 20],
    [{ service_tier: 'priority' }, { usage, service_tier: 'default' }, 30],
    [{}, { usage, service_tier: 'priority' }, 80],
    [{ service_tier: 'fast' }, { usage, service_tier: 'fast' }, 80],
    [
      {},
      { usage: { inputTokens: 10, outputTokens: 10 }, serviceTier: { type: 'priority' } },
      80,
      '/model/long/converse',
    ],
    // An answer with no usage keeps its reservation, which is at the dearest price of output.
    [{ stream: false, options: { num_predict: 10 } }, { done: false }, 1000, '/api/chat'],
    [{}, { usage: sound }, 6 + 4 * 30 + 5 * 2 + 5 * 60],
    [{}, { usageMetadata: picture }, 10 + 2 + 900, gemini],
    [
      { serviceTier: 'priority' },
      { usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 10 } },
      80,
      gemini,
    ],
  ])
    expect(
      (await gateway.exchange(path, { model: 'long', ...asked }, whole(answer))).charged.money,
      JSON.stringify([asked, answer]),
    ).toBe(money);
});

test('an odd answer is still passed on, and a usage of zeros makes no words free', async () => {
  const gateway = await withAnswers({ output: budget('output') });
  const body = { stream: true, stream_options: { include_usage: true } };
  const deep = [
    'text/event-stream',
    `data: {"choices":${'['.repeat(50_000)}${']'.repeat(50_000)}}\n\n`,
  ];
  expect((await gateway.exchange('/chat/completions', body, deep)).text).toBe(deep[1]);
  const usage = { prompt_tokens: 0, completion_tokens: 0 };
  const words = events(...Array(20).fill({ choices: [{ text: ' word' }], usage }), {
    choices: [],
    usage,
  });
  expect((await gateway.exchange('/chat/completions', body, words)).charged).toEqual({
    output: 26,
  });
});

test("llama.cpp's usage of one choice does not pass for that of them all", async () => {
  const gateway = await withAnswers({ output: budget('output') });
  const one = {
    choices: [],
    usage: { prompt_tokens: 14, completion_tokens: 3 },
    timings: { cache_n: 0 },
  };
  const body = { n: 2, max_tokens: 50 };
  const streamed = await gateway.exchange(
    '/v1/chat/completions',
    { ...body, stream: true },
    events(one, one),
  );
  expect(streamed.charged).toEqual({ output: 6 });
  expect((await gateway.exchange('/v1/chat/completions', body, whole(one))).charged).toEqual({
    output: 100,
  });
});

test('a model with no price is refused by name, however it is named', async () => {
  const gateway = await withAnswers();
  for (const [path, body, words] of [
    ['/v1/chat/completions', { model: 'Other' }, 'the model "other" has no price'],
    ['/v1/chat/completions', Buffer.from('{"model":"free-1","model":"other"}'), '"other"'],
    ['/v1/chat/completions', { model: 'free-1', MODEL: 'other' }, '"other"'],
    ['/v1/chat/completions?model=free-1', {}, 'names no model'],
    ['/v1/chat/completions', { model: 'm', service_tier: 'x'.repeat(70_000) }, 'too long'],
    ['/v1/chat/completions', { model: 'm', models: ['x'.repeat(70_000)] }, 'too long'],
    ['/v1/chat/completions', { model: 'embedder' }, '"embedder"'],
    ['/v1/messages', { model: 'm', tools: [{ type: 'advisor', model: 'other' }] }, '"other"'],
    ['/v1beta/models/other:generateContent', { model: 'm' }, '"other"'],
    ['/openai/deployments/other/chat/completions', { model: 'm' }, '"other"'],
  ]) {
    const response = await gateway.post(path, body);
    expect([response.status, response.json().error], path).toMatchObject([
      400,
      { code: 'CANNOT_METER', message: expect.stringContaining(words) },
    ]);
  }
  expect(gateway.upstream.requests).toHaveLength(0);
});

test('a model that costs nothing passes a spent budget', async () => {
  const gateway = await withAnswers({ money: money() });
  await gateway.exchange(
    '/chat/completions',
    { model: 'big' },
    whole({ usage: { prompt_tokens: 1e8 } }),
  );
  const refused = await gateway.post('/chat/completions', { model: 'm' });
  expect([refused.status, refused.json().error.type]).toEqual([429, 'insufficient_quota']);
  expect(refused.json().error.message).toMatch(
    /^The limit money is spent. .* within \d+ (days|hours)\.$|Retry in \d{1,4} s/,
  );
  expect((await gateway.post('/chat/completions', { model: 'free-1' })).status).toBe(200);
});

describe('a call to a path that is no model', () => {
  const send = (gateway, line, headers, body) => {
    const [method, path] = line.split(' ');
    return call(gateway.url, path, {
      method,
      headers: { 'x-api-key': 'ann-key', ...headers },
      body,
    });
  };

  test('is refused unless it is known to be free', async () => {
    const gateway = await withAnswers({ total: budget('total') });
    for (const [line, headers, body] of [
      ['POST /v1/sessions', {}, '{}'],
      ['POST /v1/deployments/d/run'],
      ['POST /v1/chatkit/sessions', {}, '{}'],
      ['POST /v1/fine_tuning/jobs/j/resume'],
      ['POST /v1/projects/p/locations/l/tuningJobs', {}, '{}'],
      ['POST /v1/images/generations', {}, '{}'],
      ['POST /v1/vector_stores/v/files', {}, '{}'],
      ['POST /api/embeddings', {}, '{}'],
      ['PUT /anything', {}, '{}'],
      ['DELETE /api/delete'],
      ['POST /v1/sessions;/moderations', {}, '{}'],
      ['POST /v1/moderations', { 'x-original-url': '/v1/sessions' }, '{}'],
      ['GET /v1/sessions', { 'x-http-method-override': 'POST' }],
      ['POST /v1beta/interactions', {}, '{"background":true}'],
      ['POST /v1/conversations', {}, '{"model":"mistral"}'],
      ['POST /completion', {}, '{"response_fields":["content"]}'],
    ])
      expect((await send(gateway, line, headers, body)).json().error.code, line).toBe(
        'CANNOT_METER',
      );
    expect(gateway.upstream.requests).toHaveLength(0);
  });

  test('is passed on unread if it is', async () => {
    const gateway = await withAnswers();
    for (const line of [
      'POST /v1/moderations',
      'POST /v1/conversations/c/items',
      'POST /api/show',
      'POST /upload/v1beta/files',
      'POST /v1/files',
      'POST /tokenize',
      'DELETE /v1/files/f',
      'GET /v1/models',
      'OPTIONS /v1/anything',
    ])
      expect(
        (
          await send(
            gateway,
            line,
            { 'content-type': 'application/json', 'content-length': 5 },
            '%PDF{',
          )
        ).status,
        line,
      ).toBe(200);
    expect((await gateway.post('/v1/conversations', {})).status).toBe(200);
    expect(await gateway.charged()).toEqual(flat(0, 0));
  });

  test("is served by a limit's own settle, in tokens or in money", async () => {
    const gateway = await withAnswers({
      total: budget('total', { settle: 'body:meta.units' }),
      money: money({ settle: 'header:x-cost' }),
    });
    const stated = [...whole({ meta: { units: 42 } }), { 'x-cost': '1.07e-4' }];
    expect((await gateway.exchange('/v2/rerank', {}, stated)).charged).toEqual({
      total: 42,
      money: 107,
    });
    expect(
      (await gateway.exchange('/v1/chat/completions', { model: 'm' }, whole({ usage: chat })))
        .charged,
    ).toEqual({ total: 1058, money: 1149 });
    const both = [...whole({ usage: chat }), { 'x-cost': '2' }];
    expect(
      (await gateway.exchange('/v1/chat/completions', { model: 'm' }, both)).charged.money,
    ).toBe(2e6);
    expect((await gateway.post('/v1/batches', {})).status).toBe(400);
  });
});

test.each([
  ['/v1beta/models/m:streamGenerateContent', { cachedContent: 'cachedContents/1' }],
  [
    '/v1beta/models/m:streamGenerateContent',
    { contents: [{ parts: [{ fileData: { fileUri: 'gs://a' } }] }] },
  ],
  [
    '/v1/messages',
    { messages: [{ content: [{ source: { type: 'url', url: 'https://a.example/a.pdf' } }] }] },
  ],
])('a caller who hangs up on %s pays for the input that %j only names', async (path, body) => {
  const gateway = await setUp({ input: budget('input') });
  const request = gateway.begin(
    path,
    { stream: true, ...body },
    { input: 500_000, pauseAt: 0, pauseMs: 2300 },
  );
  await expect.poll(() => gateway.upstream.requests).toHaveLength(1);
  request.destroy();
  await expect.poll(gateway.spent).toEqual({ input: 500_000 });
});

describe('a stream whose usage the gateway asks for', () => {
  test('is asked for again as it was sent if the server refuses that, and is charged an estimate', async () => {
    const bodies = [];
    const gateway = await setUp({ output: budget('output') }, async (request, response) => {
      const body = await json(request);
      bodies.push(body);
      const fault = body.stream_options ? 'Validation error at #/stream_options' : body.fault;
      if (fault && (body.data_sources || body.fault))
        response.writeHead(400).end(JSON.stringify({ error: { message: body.fault ?? fault } }));
      else
        response.end(events(...Array(20).fill({ choices: [{ delta: { content: ' word' } }] }))[1]);
    });
    const sent = { stream: true, data_sources: [], max_tokens: 900 };
    const response = await gateway.post('/chat/completions', sent);
    expect([response.status, bodies[1], await gateway.charged()]).toEqual([
      200,
      sent,
      { output: 26 },
    ]);

    const failed = await gateway.post('/chat/completions', { stream: true, fault: 'too long' });
    expect([failed.status, failed.json().error.message, bodies.length]).toEqual([
      400,
      'too long',
      3,
    ]);
  });

  test("keeps llama.cpp's timings, and loses Ollama's empty usage", async () => {
    const gateway = await withAnswers();
    const [word, last] = [{ choices: [{ text: 'a' }] }, { choices: [{ finish_reason: 'stop' }] }];
    const timings = { predicted_n: 57 };
    const answer = events({ ...word, usage: { prompt_tokens: 0, completion_tokens: 0 } }, last, {
      choices: [],
      usage: chat,
      timings,
    });
    const { text, charged } = await gateway.exchange(
      '/v1/completions',
      { model: 'm', stream: true },
      answer,
    );
    expect([text, charged]).toEqual([events(word, { ...last, timings })[1], CACHED]);
  });
});
