// The key of each hit's counter. A long one is hashed, since to fail the call would let the request through.

import { createHash, hash } from 'node:crypto';
import { escapeKeyPart, joinKey, MAX_KEY_LENGTH } from '../../core/key.ts';
import type { Turns } from '../../transport/time-slices.ts';
import type { Hit } from './hits.ts';
import type { DescriptorEntry } from './messages.ts';

// The most text that is escaped and hashed in one step. A call may have megabytes of it.
const STEP_LENGTH = 2 ** 14;
const BETWEEN_ENTRIES = joinKey(['', '']);

/** Gives a promise if the call has so much text that this takes steps. */
export function setKeys(hits: readonly (Hit | undefined)[], turns: Turns): void | Promise<void> {
  let length = 0;
  for (const hit of hits) if (hit) length += lengthOf(hit.entries);
  if (length > STEP_LENGTH) return setKeysInSteps(hits, turns);
  for (const hit of hits) if (hit) hit.key = keyOf(countedEntries(hit));
}

async function setKeysInSteps(hits: readonly (Hit | undefined)[], turns: Turns): Promise<void> {
  for (const hit of hits) {
    if (hit === undefined) continue;
    const entries = countedEntries(hit);
    hit.key = await (lengthOf(entries) > STEP_LENGTH
      ? longKeyOf(entries, turns)
      : turns.inTurn(() => keyOf(entries)));
  }
}

const countedEntries = ({ entries, nodes }: Hit): DescriptorEntry[] =>
  entries.map((entry, i) => (nodes[i]?.shareThreshold ? nodes[i] : entry));

const lengthOf = (entries: readonly DescriptorEntry[]): number =>
  entries.reduce((sum, { key, value }) => sum + key.length + value.length, 0);

function keyOf(entries: readonly DescriptorEntry[]): string {
  const key = joinKey(
    entries.map(({ key, value }) => `${escapeKeyPart(key)}:${escapeKeyPart(value)}`),
  );
  return key.length > MAX_KEY_LENGTH ? hash('sha256', key, 'base64url') : key;
}

/** What `keyOf` would give. */
async function longKeyOf(entries: readonly DescriptorEntry[], turns: Turns): Promise<string> {
  const digest = createHash('sha256');
  const add = async (separator: string, text: string): Promise<void> => {
    digest.update(separator);
    for (const piece of piecesOf(text))
      await turns.inTurn(() => digest.update(escapeKeyPart(piece)));
  };
  for (const [i, { key, value }] of entries.entries()) {
    await add(i > 0 ? BETWEEN_ENTRIES : '', key);
    await add(':', value);
  }
  return digest.digest('base64url');
}

/** No piece ends in the middle of a character. */
function* piecesOf(text: string): Generator<string> {
  for (let start = 0; start < text.length; ) {
    const last = start + STEP_LENGTH - 1;
    const end = (text.codePointAt(last) ?? 0) > 0xffff ? last : last + 1;
    yield text.slice(start, end);
    start = end;
  }
}
