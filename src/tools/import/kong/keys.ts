// The keys of Kong's key-auth plugin, and where callers send them.

import { hashApiKey } from '../../../policy/identity.ts';
import type { Findings } from '../findings.ts';
import { oneOrAll } from '../selection/written-match.ts';
import type { Consumer, Plugin } from './declared.ts';
import { type Entity, isTemplate } from './entity.ts';
import { credentialProblem } from './fields.ts';

/** The hashes of each consumer's keys. No message may repeat a key. */
export function keyHashes(
  consumers: readonly Consumer[],
  findings: Findings,
): Map<Consumer, string[]> {
  const seen = new Set<string>();
  const hashOf = (credential: Entity, consumer: Consumer): string[] => {
    const key = credential.text('key') ?? '';
    const problem = problemOf(key, credential, consumer);
    if (problem) {
      findings.lose(
        credential.place,
        `a key of ${consumer.name} ${problem}: to let it in, hash it with weirgate key --stdin`,
      );
      return [];
    }
    const hash = `sha256:${hashApiKey(Buffer.from(key))}`;
    if (seen.has(hash)) credential.refuse('key', 'this key is in the file twice');
    seen.add(hash);
    return [hash];
  };
  return new Map(
    consumers
      .filter(({ credentials }) => credentials.length > 0)
      .map((consumer) => [
        consumer,
        consumer.credentials.flatMap((each) => hashOf(each, consumer)),
      ]),
  );
}

function problemOf(key: string, credential: Entity, consumer: Consumer): string | undefined {
  if (key === '' || isTemplate(key)) return 'is not in the file';
  if (credential.number('ttl')) return 'is left out, as it would never expire';
  const unknown = credentialProblem(credential, 'keyauth_credential', consumer);
  return unknown && `is left out, as ${unknown}`;
}

/** The policy's `apiKeyIn`, from the instances of key-auth. */
export function keyPlaces(instances: readonly Plugin[], findings: Findings): unknown {
  const lists = instances.map(({ config, entity: { place } }) => {
    if (config.flag('hide_credentials'))
      findings.lose(place, 'hide_credentials is left out, so the upstream gets the key');
    if (config.flag('key_in_body')) findings.lose(place, 'Weirgate reads no key from a body');
    const names = config.has('key_names') ? config.texts('key_names') : ['apikey'];
    const kinds = ['header', 'query'].filter((kind) => config.flag(`key_in_${kind}`) !== false);
    return kinds.flatMap((kind) => names.map((name) => `${kind}:${name}`));
  });
  const places = [...new Set(lists.flat())];
  const narrower = instances[lists.findIndex(({ length }) => length < places.length)];
  if (narrower)
    findings.lose(narrower.entity.place, `every route now takes a key in ${places.join(', ')}`);
  return instances.length > 0 ? oneOrAll(places) : undefined;
}
