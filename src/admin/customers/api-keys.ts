import { keyIdOf, newApiKey } from '../../customers/api-keys.ts';
import { type Records, read } from '../../customers/records.ts';
import { hashApiKey } from '../../policy/identity.ts';
import type { Call, Context } from '../api/call.ts';
import type { KeyBody, KeyPatch } from '../api/inputs.ts';
import type { ApiKey, IssuedKey } from '../api/record-answers.ts';
import { ApiError, badField, notFound, readOnly } from '../api-error.ts';
import { change, timeText, write } from './change.ts';
import { describeKey, editable } from './consumers.ts';

const MAX_KEYS = 100;

export function addKey(context: Context, call: Call<unknown, KeyBody>): Promise<IssuedKey> {
  const { live, listed } = context;
  const [consumer, { hash: given, expiresAt }] = [call.names[0] as string, call.body];
  const key = given === undefined ? newApiKey() : undefined;
  const hash = given ?? hashApiKey(key as string);
  return change(context, call, (transaction) => {
    const record = editable(context, transaction, consumer);
    const createdAt = Math.floor(live.map.now);
    if (expiresAt !== undefined && expiresAt <= createdAt)
      throw badField('expiresAt', 'is in the past');
    if (listed.holderOf(hash) || read(transaction, 'key', hash))
      throw new ApiError('IN_USE', 'hash: that key is already in use.');
    if (live.keyHashesOf(consumer).length >= MAX_KEYS)
      throw new ApiError('IN_USE', `A consumer may have ${MAX_KEYS} keys. Revoke one first.`);
    write(transaction, 'key', hash, { consumer, createdAt, expiresAt });
    // Rewriting the consumer makes a removal on another node conflict, retry and find this key.
    write(transaction, 'consumer', consumer, record);
    const id = keyIdOf(hash);
    return {
      value: { id, key },
      message: 'issued a key',
      details: { consumer, id, expiresAt: timeText(expiresAt) },
    };
  });
}

function hashesOf({ live, listed }: Context, [consumer = '', id]: readonly string[]): string[] {
  const hashes = live.keyHashesOf(consumer).filter((hash) => keyIdOf(hash) === id);
  if (hashes.length === 0) throw listed.listing(consumer) ? readOnly('consumer') : notFound('key');
  if (hashes.some((hash) => listed.holderOf(hash))) throw readOnly('key');
  return hashes;
}

export function pauseKey(context: Context, call: Call<unknown, KeyPatch>): Promise<ApiKey> {
  const [[consumer, id], { paused }] = [call.names, call.body];
  return change(context, call, (transaction) => {
    const hashes = hashesOf(context, call.names);
    for (const hash of hashes)
      write(transaction, 'key', hash, {
        ...(read(transaction, 'key', hash) as Records['key']),
        paused: paused || undefined,
      });
    return {
      value: describeKey(transaction, hashes[0] as string),
      message: paused ? 'paused a key' : 'resumed a key',
      details: { consumer, id },
    };
  });
}

export function revokeKey(context: Context, call: Call): Promise<undefined> {
  const [consumer, id] = call.names;
  return change(context, call, (transaction) => {
    for (const hash of hashesOf(context, call.names)) write(transaction, 'key', hash, undefined);
    return { value: undefined, message: 'revoked a key', details: { consumer, id } };
  });
}
