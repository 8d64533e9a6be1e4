// The store's own errors, and how to read Redis's: whether one will pass, and if not, what to do.

import type { Redis } from 'ioredis';
import type { Account } from '../../core/store.ts';
import type { RedisErrorKind } from '../../core/store-events.ts';
import type { Fault } from '../fleet/backend.ts';

/** Redis turned the store away at the start, in a way that waiting will not fix. */
export class RedisSetupError extends Error {
  override readonly name = 'RedisSetupError';
}

/** Redis holds something under a key that this version did not write. */
export class UnreadableStateError extends Error {
  override readonly name = 'UnreadableStateError';

  // A key may be a secret, so the message gives only the end of its Redis name.
  constructor({ limit, key }: Account) {
    const hint = key.length > 8 ? `…${key.slice(-4)}` : key;
    super(
      `Redis holds state that this version cannot read, for the key "${hint}" of the limit "${limit.name}": reset that key`,
    );
  }
}

const KINDS: [RegExp, RedisErrorKind][] = [
  [/\bOOM\b/, 'oom'],
  [/\bLOADING\b/, 'loading'],
  [/\bREADONLY\b/, 'readonly'],
  [/WRONGPASS|NOAUTH|NOPERM|invalid password|can't (run|access)|ACL failure/i, 'auth'],
];

/** Errors that no amount of waiting will fix, and what would. */
const ADVICE: [RegExp, string][] = [
  [/WRONGPASS|NOAUTH|invalid password/i, 'check the user name and password'],
  [/NOPERM|can't (run|access)|ACL failure/i, 'grant the rights that docs/reference/fleet.md lists'],
  [/^(MOVED|ASK) /, 'this is a Cluster node: list it under cluster'],
  [/cluster support disabled/i, 'this is not a Cluster: give it as url'],
  [/^SENTINEL /, 'this is a Sentinel: list it under sentinel.nodes'],
  [/unknown command .sentinel/i, 'this is not a Sentinel: give it as url'],
  [
    /unknown command .select/i,
    'this has no databases: if it is a Sentinel, list it under sentinel.nodes',
  ],
  [/No such master/i, 'check sentinel.name'],
  [/DB index|SELECT is not allowed/i, 'check the database number'],
  [/certificate|ssl|alert/i, 'check the TLS settings'],
  [/Unknown RESP type/, 'this is not a Redis port: check the address'],
];

const UNREACHABLE = /ENOTFOUND|EAI_AGAIN|ECONN|ENOENT|ETIMEDOUT|UNREACH/;

/** The refusals of a Redis that may be well again by itself. Any other is here to stay. */
const PASSING =
  /\b(OOM|LOADING|BUSY|READONLY|CLUSTERDOWN|TRYAGAIN|MASTERDOWN|NOREPLICAS|MISCONF)\b|max number of clients|cluster is down/;

/** Whether Redis itself said no, in which case it ran nothing. */
export const isRefusal = ({ name }: Error): boolean => name === 'ReplyError';

/** Whether Redis lacks a command, or this user lacks the right to it. */
export const isDenied = (error: Error): boolean =>
  kindOf(error) === 'auth' ||
  /unknown (Redis )?command|not allowed from script/i.test(error.message);

/** A Sentinel refuses a script in the same words as a Redis without Lua, so ask which this is. */
export async function realCauseOf(refusal: Error, client: Redis): Promise<Error> {
  if (!refusal.message.startsWith('ERR unknown command')) return refusal;
  const [role, primaries] = await client.role().catch(() => []);
  if (role !== 'sentinel') return refusal;
  return Object.assign(new Error(`SENTINEL of ${primaries}`), { name: refusal.name });
}

export function kindOf(error: Error): RedisErrorKind {
  const { message } = error;
  if (isRefusal(error)) return KINDS.find(([pattern]) => pattern.test(message))?.[1] ?? 'other';
  if (message.startsWith('SLOW')) return 'slow';
  return message.startsWith('no answer') ? 'timeout' : 'connection';
}

export function adviceFor(error: Error): string | undefined {
  const { message } = error;
  // Such a message holds a host name, which may be anything.
  if (UNREACHABLE.test(message)) return undefined;
  const advice = ADVICE.find(([pattern]) => pattern.test(message))?.[1];
  if (advice || !isRefusal(error) || PASSING.test(message)) return advice;
  return 'it must run the Lua scripts and the commands that docs/reference/fleet.md lists';
}

export function faultOf(error: Error & { code?: string }): Fault {
  // An unknown command is quoted back with its arguments, and that command may be AUTH.
  const cause = (error.message || error.code || 'unknown error')
    .replace(/,? with args beginning with.*/s, '')
    .trim();
  return { cause, advice: adviceFor(error), isFlapping: /\b(OOM|SLOW)\b/.test(cause) };
}
