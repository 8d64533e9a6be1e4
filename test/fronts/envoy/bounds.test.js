import { hash } from 'node:crypto';
import { connect } from 'node:net';
import { promisify } from 'node:util';
import { Client, compressionAlgorithms, credentials } from '@grpc/grpc-js';
import { expect, onTestFinished, test, vi } from 'vitest';
import { setKeys } from '../../../src/fronts/envoy/hit-keys.ts';
import { requestFromJson } from '../../../src/fronts/envoy/json.ts';
import { MAX_FIELDS } from '../../../src/fronts/envoy/messages.ts';
import {
  decodeHealthRequest,
  decodeRequest,
  PROTOCOL,
} from '../../../src/fronts/envoy/protocol.ts';
import { call } from '../../support/http.js';
import { SHOULD_RATE_LIMIT, startService, yearly } from './service.js';

const repeated = (hex, times) => Buffer.alloc((hex.length / 2) * times, hex, 'hex');
const EMPTY_DESCRIPTORS = repeated('1200', 2_000_000);
const TOO_MANY = `a message may have up to ${MAX_FIELDS} fields`;

test('a message is refused before more than the most fields are built', () => {
  const descriptors = PROTOCOL.lookupType('Descriptor').setup();
  const built = vi.spyOn(descriptors, 'decode');
  onTestFinished(() => built.mockRestore());
  expect(() => decodeRequest(EMPTY_DESCRIPTORS)).toThrow(TOO_MANY);
  expect(built).toHaveBeenCalledTimes(MAX_FIELDS);
});

test.each([
  // The length is 2,000,000.
  [
    'entries of one descriptor',
    decodeRequest,
    Buffer.concat([repeated('1280897a', 1), repeated('0a00', 1e6)]),
  ],
  ['descriptors that pass for numbers', decodeRequest, repeated('1000', 1e6)],
  ['unknown fields', decodeRequest, repeated('7a00', 1e6)],
  ["a health check's fields", decodeHealthRequest, repeated('0a00', 1e6)],
])('%s count too', (_, decode, bytes) => expect(() => decode(bytes)).toThrow(TOO_MANY));

const countingTurns = () => ({ inTurn: vi.fn((step) => step()) });

test.each(['', 'a', 'aa'])(
  'a long key is hashed in steps, to what it is whole: %j',
  async (lead) => {
    const entries = [
      { key: 'a|b', value: lead + ':😀'.repeat(100_000) },
      { key: '', value: '\ud800%' },
    ];
    const hits = [{ entries, nodes: [] }, undefined, { entries: entries.slice(1), nodes: [] }];
    const turns = countingTurns();
    await setKeys(hits, turns);
    const whole = `a%7Cb:${lead}${'%3A😀'.repeat(100_000)}|:\ud800%25`;
    expect(hits[0].key).toBe(hash('sha256', whole, 'base64url'));
    expect(hits[2].key).toBe(':\ud800%25');
    expect(turns.inTurn.mock.calls.length).toBeGreaterThan(10);
  },
);

test('a long /json body is read in steps, which split no character', async () => {
  const entries = [
    { key: 'k', value: '€'.repeat(100_000) },
    ...Array(99).fill({ key: 'a', value: '' }),
  ];
  const turns = countingTurns();
  const bytes = Buffer.from(JSON.stringify({ descriptors: [{ entries }] }));
  expect((await requestFromJson(bytes, turns)).descriptors).toEqual([{ entries }]);
  expect(turns.inTurn.mock.calls.length).toBeGreaterThan(100);
});

test('the service refuses calls with too many fields, and takes the largest that are allowed', async () => {
  const service = await startService([{ key: 'k', rate_limit: yearly(5) }]);
  const client = new Client(service.addresses.grpc, credentials.createInsecure(), {
    'grpc.enable_http_proxy': 0,
    'grpc.default_compression_algorithm': compressionAlgorithms.gzip,
  });
  onTestFinished(() => client.close());
  const same = (bytes) => bytes;
  const send = (bytes) =>
    promisify(client.makeUnaryRequest).call(client, SHOULD_RATE_LIMIT, same, same, bytes);
  const errors = await Promise.all([1, 2, 3, 4].map(() => send(EMPTY_DESCRIPTORS).catch(same)));
  for (const error of errors) expect(error).toMatchObject({ code: 8, details: TOO_MANY });

  const body = `{"domain":"d","descriptors":[${'{},'.repeat(1e6)}{}]}`;
  expect((await call(service.url, '/json', { method: 'POST', body })).status).toBe(413);

  const largest = Array(1000).fill('a=1,b=2,c=3,d=4');
  expect((await service.ask(largest)).statuses).toHaveLength(1000);
  expect((await service.json(largest)).json().statuses).toHaveLength(1000);
});

test('bodies that never end on /json give way to another address, and then run out of time', async () => {
  const service = await startService([{ key: 'k', rate_limit: yearly(5) }]);
  const { port } = new URL(service.url);
  const most = Buffer.alloc(4_000_000, ' ');
  const replies = [];
  // Together they are 160 MB.
  for (let i = 0; i < 40; i++) {
    const socket = connect({ port, host: '127.0.0.1', localAddress: '127.0.0.2' });
    onTestFinished(() => socket.destroy());
    let reply = '';
    socket.on('data', (chunk) => (reply += chunk)).on('error', () => {});
    replies.push(() => (reply ? reply.split(' ')[1] : socket.destroyed && 'cut'));
    socket.write(`POST /json HTTP/1.1\r\nHost: a\r\nContent-Length: ${most.length + 1}\r\n\r\n`);
    socket.write(most);
  }
  const statuses = () => replies.map((read) => read());
  await expect.poll(statuses).toContain('503');
  expect(await service.brief(['k=1'])).toBe('OK: OK 4');
  expect((await service.ask(['k=1'])).overallCode).toBe('OK');
  await expect.poll(statuses).not.toContain(false);
  const held = statuses().filter((status) => status === '408').length;
  expect(held).toBeGreaterThan(0);
  expect(held * most.length).toBeLessThanOrEqual(128 * 2 ** 20);
});
