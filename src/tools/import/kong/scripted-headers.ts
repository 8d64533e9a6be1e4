// Finds limits by a header that Lua sets, and that a caller could now choose.

import type { Findings } from '../findings.ts';
import type { Plugin } from './declared.ts';
import { LIMITERS } from './quota.ts';

/** A pre-function runs before the limits, so a header that it names may be of its own making. */
export function reportScriptedHeaders(plugins: readonly Plugin[], findings: Findings): void {
  const scripts = plugins
    .filter(({ name }) => name === 'pre-function')
    .map(({ config, entity }) => ({
      place: entity.place,
      lua: ['rewrite', 'access', 'functions']
        .flatMap((phase) => config.texts(phase))
        .join()
        .toLowerCase(),
    }));
  for (const { config, entity } of plugins.filter(({ name }) => LIMITERS.includes(name))) {
    const identifiers = [
      config.text('limit_by'),
      config.text('identifier'),
      ...config.texts('compound_identifier'),
    ];
    const header = identifiers.includes('header') && config.text('header_name')?.toLowerCase();
    const script =
      header &&
      scripts.find(({ lua }) => lua.includes(header) && /(set|add|clear)_header/.test(lua));
    if (!script) continue;
    findings.lose(
      entity.place,
      `the Lua at ${script.place} may set ${header}, and the policy counts what the caller sends: if it comes from a token, write by: jwt:CLAIM`,
    );
  }
}
