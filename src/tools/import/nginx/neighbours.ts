import { join, resolve } from 'node:path';
import type { Findings } from '../findings.ts';
import { all, type Block, type Directive, within } from './directive.ts';
import { matching, readWithIncludes, rootsOf } from './includes.ts';
import { FAMILIES, useOf, zonesOf } from './zones.ts';

const SHARED = /^(limit_(req|conn)(_\w+)?|map|geo|upstream|set_real_ip_from|real_ip_\w+)$/;

/**
 * A site's file often uses zones from a file in conf.d, all of which a stock nginx.conf includes.
 * If it does, this gives what those files set for every server.
 */
export async function definitionsBeside(
  file: string,
  own: Block,
  findings: Findings,
): Promise<Block> {
  const [root, folder] = rootsOf(file);
  const lacksZone = FAMILIES.some((family) => {
    const defined = zonesOf(own, family).map(({ name }) => name);
    return all([...within(own)], family).some((use) => !defined.includes(useOf(use).zone));
  });
  if (!root || !folder || !lacksZone) return [];

  const definitions: Directive[] = [];
  for (const other of matching(join(root, 'conf.d/*.conf'))) {
    if (resolve(other) === resolve(file)) continue;
    const shared = (await readWithIncludes(other)).filter(({ name }) => SHARED.test(name));
    const [first] = shared;
    if (first) findings.note(first.place, 'the zones and settings of this file are read too');
    for (const directive of shared) definitions.push(directive);
  }
  return definitions;
}
