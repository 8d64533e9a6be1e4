import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PATIENT } from '../../support/fleet.js';
import { repeat } from '../../support/limits.js';
import { startRedis } from '../../support/redis-servers.js';
import { descriptor, startService, yearly } from './service.js';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});
afterAll(() => redis.stop());

const rule = (key, count, more, limit) => ({ key, rate_limit: yearly(count, limit), ...more });
const costing = (text, hitsAddend, more) => descriptor(text, { hitsAddend, ...more });

describe.each(['memory', 'Redis'])('on %s', (store) => {
  async function serviceWith(rules, env) {
    await redis.admin.flushall();
    const stored = store === 'Redis' && {
      REDIS_SOCKET_TYPE: 'tcp',
      REDIS_URL: redis.address,
      WEIRGATE_TIMEOUT: PATIENT,
    };
    return startService(rules, { ...stored, ...env });
  }

  /** Each step is descriptors, the answer in brief, and perhaps more of the request. */
  async function expectAnswers(service, steps) {
    const answers = await repeat(steps.length, (i) => service.brief(steps[i][0], steps[i][2]));
    expect(answers).toEqual(steps.map(([, answer]) => answer));
  }

  test("a client built from Envoy's protocol files gets its statuses in order", async () => {
    const { ask } = await serviceWith([
      rule('k', 1, {}, { name: 'one' }),
      { key: 'free', rate_limit: { unlimited: true } },
    ]);
    const [first, second] = await repeat(2, () => ask(['k=v', 'other=v', 'free=v']));
    const untilReset = 31_536_000 - (Math.floor(Date.now() / 1000) % 31_536_000);
    expect(first.statuses[0].durationUntilReset.seconds - untilReset).toSatisfy(
      (ahead) => ahead >= 0 && ahead < 60,
    );
    expect([first.overallCode, second.overallCode]).toEqual(['OK', 'OVER_LIMIT']);
    expect(second.statuses).toEqual([
      {
        code: 'OVER_LIMIT',
        currentLimit: { requestsPerUnit: 1, unit: 'YEAR', name: 'one' },
        durationUntilReset: expect.any(Object),
      },
      { code: 'OK' },
      { code: 'OK', limitRemaining: 4_294_967_295 },
    ]);
  });

  test('bytes in give bytes out, for fields that those files lack too', async () => {
    const { raw } = await serviceWith([
      { key: 'k', rate_limit: { unit: 'minute', requests_per_unit: 10 } },
      { key: 'w', rate_limit: { unit: 'WEEK', requests_per_unit: 10 } },
    ]);
    expect(await raw('0a016412080a060a016b1201761802')).toMatch(
      /^0801120e08011204080a10021808220208[0-3].$/,
    );
    // A descriptor of w=v whose own hits_addend is 3, then present and empty, then 2 and negative.
    expect(await raw('0a0164120c0a060a01771201761a0208031805')).toContain('1204080a10071807');
    expect(await raw('0a0164120a0a060a01771201761a001805')).toContain('1204080a10071807');
    expect(await raw('0a0164120e0a060a01771201761a0208022001')).toContain('1204080a10071809');
  });

  test('matching takes exact, then wildcard, then any value, at the right depth and without going back', async () => {
    const service = await serviceWith([
      rule('a', 10),
      rule('a', 20, { value: 'x*y*z' }),
      rule('a', 30, { value: 'x*' }),
      rule('a', 40, { value: 'xyz', descriptors: [rule('b', 50)] }),
      { key: 'c', value: 'v', descriptors: [{ key: 'other' }] },
      { key: 'c', descriptors: [rule('b', 60)] },
      rule('pool', 70, { value: 'p*', share_threshold: true, descriptors: [rule('b', 80)] }),
      rule('e', 90, { value: 'f_g' }),
      rule('k*y', 100),
    ]);
    await expectAnswers(service, [
      [['a=q', 'a=', 'a=x1y2z', 'a=xz', 'a=xyz'], 'OK: OK 9, OK 9, OK 19, OK 29, OK 39'],
      [
        ['a=xyz,b=1', 'a=q,b=1', 'c=w', 'c=w,b=1', 'c=v,b=1', { entries: [] }],
        'OK: OK 49, OK -, OK -, OK 59, OK -, OK -',
      ],
      [
        ['pool=p1', 'pool=p2', 'pool=p1,b=1', 'pool=p2,b=1', 'pool=p2,b=2'],
        'OK: OK 69, OK 68, OK 79, OK 78, OK 79',
      ],
      [
        ['e=f_g', 'e_f=g', 'key=1', 'A=q', `a=${'long'.repeat(2000)}`],
        'OK: OK 89, OK -, OK 99, OK -, OK 9',
      ],
      [['a=q'], 'OK: OK -', { domain: 'unknown' }],
    ]);
  });

  test('hits count in all their forms, refused ones too', async () => {
    await expectAnswers(
      await serviceWith([
        rule('k', 5),
        rule('other', 100),
        { key: 'zero', rate_limit: { unit: 'year' } },
      ]),
      [
        [
          ['k=1', costing('k=2', 0), costing('k=3', '4')],
          'OK: OK 3, OK 5, OK 1',
          { hitsAddend: 2 },
        ],
        [['k=3', 'k=3', 'other=1'], 'OVER_LIMIT: OK 0, OVER_LIMIT 0, OK 99'],
        [[costing('k=1', 3), costing('k=3', 0)], 'OVER_LIMIT: OK 0, OVER_LIMIT 0'],
        [[costing('k=1', 0), 'other=1'], 'OK: OK 0, OK 98'],
        [[costing('k=4', '18446744073709551615')], 'OVER_LIMIT: OVER_LIMIT 0'],
        [['k=4'], 'OVER_LIMIT: OVER_LIMIT 0'],
        [
          [
            costing('k=3', 2, { isNegativeHits: true }),
            costing('k=5', 9, { isNegativeHits: true }),
          ],
          'OK: OK 1, OK 5',
        ],
        [[costing('zero=1', 0), 'zero=2'], 'OVER_LIMIT: OK 0, OVER_LIMIT 0'],
        [[costing('zero=2', 0)], 'OVER_LIMIT: OVER_LIMIT 0'],
      ],
    );
  });

  test('an override needs no rule, and shares the counter of its entries', async () => {
    const limit = (requestsPerUnit, unit = 'YEAR') => ({ limit: { requestsPerUnit, unit } });
    await expectAnswers(await serviceWith([rule('k', 5, { shadow_mode: true })]), [
      [['k=1'], 'OK: OK 2', { hitsAddend: 3 }],
      [[costing('k=1', 0, limit(2))], 'OVER_LIMIT: OVER_LIMIT 0'],
      [
        [descriptor('k=1', limit(2)), descriptor('none=1', limit(7))],
        'OVER_LIMIT: OVER_LIMIT 0, OK 6',
      ],
      [
        ['k=1', descriptor('k=1', limit(9)), descriptor('k=1', limit(9, 'MONTH'))],
        'OK: OK 0, OK 3, OK 8',
      ],
    ]);
  });

  test('shadow, replaced and quota rules', async () => {
    const service = await serviceWith([
      rule('shadow', 0, { shadow_mode: true }),
      rule('base', 5, {}, { name: 'base' }),
      {
        key: 'vip',
        rate_limit: { unlimited: true, replaces: [{ name: 'base' }, { name: 'nobody' }] },
      },
      rule('q1', 1, { quota_mode: true }),
      rule('q2', 2, { quota_mode: true }),
    ]);
    await expectAnswers(service, [
      [['shadow=1', 'base=1', 'vip=1'], 'OK: OK 0, OK -, OK 4294967295'],
      [['base=1', 'q1=1', 'q2=1'], 'OK: OK 4, OK 0, OK 1'],
      [['base=1', 'q1=1', 'q2=1'], 'OK: OK 3, OVER_LIMIT 0, OK 0'],
      [['base=1', 'q1=1', 'q2=1'], 'OVER_LIMIT: OK 2, OVER_LIMIT 0, OVER_LIMIT 0'],
    ]);
  });

  test('quota rules are grouped by backend and model, and the groups with room are named', async () => {
    const under = (count) => ({ key: 'tenant', quota_mode: true, rate_limit: yearly(count) });
    const service = await serviceWith(
      [{ key: 'backend_name', quota_mode: true, rate_limit: yearly(3), descriptors: [under(1)] }],
      { RESPONSE_DYNAMIC_METADATA: 'true' },
    );
    const descriptors = ['backend_name=a', 'backend_name=a,tenant=t', 'backend_name=b'];
    const answers = await repeat(4, async () => {
      const { overallCode, dynamicMetadata } = (await service.json(descriptors)).json();
      return `${overallCode} ${dynamicMetadata.passedBackends.map((each) => each.backend_name)}`;
    });
    expect(answers).toEqual(['OK a,b', 'OK b', 'OK b', 'OVER_LIMIT ']);
  });

  test('QUOTA_MODE and SHADOW_MODE change the overall code alone', async () => {
    const rules = [rule('k', 0), { key: 'free', rate_limit: { unlimited: true } }];
    await expectAnswers(await serviceWith(rules, { QUOTA_MODE: 'true' }), [
      [['k=1', 'unmatched=1'], 'OK: OVER_LIMIT 0, OK -'],
      [['k=1', 'free=1'], 'OVER_LIMIT: OVER_LIMIT 0, OK 4294967295'],
    ]);
    await expectAnswers(await serviceWith(rules, { SHADOW_MODE: 'T' }), [
      [['k=1'], 'OK: OVER_LIMIT 0'],
    ]);
  });

  test('STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT spares the others, unless only a shadow rule is over', async () => {
    const rules = [rule('small', 2), rule('large', 10), rule('shadow', 0, { shadow_mode: true })];
    await expectAnswers(
      await serviceWith(rules, { STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT: '1' }),
      [
        [['small=1', 'large=1'], 'OVER_LIMIT: OVER_LIMIT 0, OK 10', { hitsAddend: 3 }],
        [['small=1', 'large=1'], 'OVER_LIMIT: OVER_LIMIT 0, OK 10'],
        [['shadow=1', 'large=1'], 'OK: OK 0, OK 9'],
      ],
    );
  });

  test('rules with an algorithm are all or nothing, and count refused hits only when asked to', async () => {
    const service = await serviceWith([
      rule('bucket', 1, {}, { algorithm: 'token-bucket', burst: 3, unit_multiplier: 2 }),
      rule('log', 10, {}, { algorithm: 'Sliding-Log' }),
      rule('classic', 1),
      rule('billed', 10, {}, { algorithm: 'token-bucket', count_refused: true }),
      rule('local', 4, {}, { sync: 'periodic' }),
    ]);
    await expectAnswers(service, [
      [['bucket=1', 'log=1'], 'OVER_LIMIT: OVER_LIMIT 0, OK 10', { hitsAddend: 4 }],
      [['bucket=1', 'log=1', 'classic=1', 'local=1'], 'OK: OK 2, OK 9, OK 0, OK 3'],
      [['bucket=1', 'log=1', 'classic=1', 'local=1'], 'OVER_LIMIT: OK 2, OK 9, OVER_LIMIT 0, OK 3'],
      [['bucket=1', 'log=1', costing('billed=1', 0)], 'OK: OK 1, OK 8, OK 10'],
      [[costing('billed=1', 15)], 'OVER_LIMIT: OVER_LIMIT 0'],
      [[costing('billed=1', 0)], 'OVER_LIMIT: OVER_LIMIT 0'],
    ]);
    const { statuses } = (await service.json([costing('bucket=1', 2)])).json();
    expect(statuses[0].currentLimit).toEqual({
      requestsPerUnit: 1,
      unit: 'YEAR',
      unitMultiplier: 2,
    });
    expect(Math.round(Number.parseInt(statuses[0].durationUntilReset, 10) / 31_536_000)).toBe(2);
  });

  test('headers and metadata are sent when asked for', async () => {
    const rules = [
      rule('a', 5, {
        metadata: { tier: { name: 'gold', level: 1 }, tags: ['x', true, null] },
        detailed_metric: true,
      }),
      rule('b', 1, { metadata: { tier: { name: 'free', cap: 1.5 } } }),
    ];
    const env = {
      LIMIT_RESPONSE_HEADERS_ENABLED: 'true',
      LIMIT_RESET_HEADER: 'X-Reset',
      RESPONSE_DYNAMIC_METADATA: 'true',
    };
    const service = await serviceWith(rules, env);
    const first = (await service.json(['a=1', costing('b=1', 1)], { hitsAddend: 2 })).json();
    expect(first.responseHeadersToAdd).toEqual([
      { key: 'RateLimit-Limit', value: '1' },
      { key: 'RateLimit-Remaining', value: '0' },
      { key: 'X-Reset', value: first.statuses[1].durationUntilReset.slice(0, -1) },
    ]);
    expect(first.dynamicMetadata).toEqual({
      domain: 'd',
      descriptors: [{ entries: ['a=1'] }, { entries: ['b=1'], hitsAddend: 1 }],
      hitsAddend: 2,
      metadata: { tier: { name: 'gold', level: 1, cap: 1.5 }, tags: ['x', true, null] },
    });
    const { dynamicMetadata, responseHeadersToAdd } = await service.ask(['b=1', 'a=1']);
    expect(responseHeadersToAdd[0]).toEqual({ key: 'RateLimit-Limit', value: '1' });
    expect(dynamicMetadata.fields.metadata.structValue.fields.tier.structValue.fields).toEqual({
      name: { stringValue: 'gold' },
      level: { numberValue: 1 },
    });
  });
});
