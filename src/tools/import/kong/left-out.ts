import { abridged, type Findings } from '../findings.ts';
import type { Plugin } from './declared.ts';
import { LIMITERS } from './quota.ts';

const LIMITS_OTHERWISE = /rate-?limit|throttl|quota|service-protection/i;
const GUARDS =
  /auth|jwt|oidc|openid|saml|^(acl|opa|ip-restriction|bot-detection|request-termination)$/;

/** Names every plugin that the policy does not stand in for. */
export function reportPlugins(plugins: readonly Plugin[], findings: Findings): void {
  const others = new Map<string, string[]>();
  for (const { name, entity } of plugins) {
    if (LIMITERS.includes(name)) {
      const protocols = entity.texts('protocols');
      if (protocols.includes('http') !== protocols.includes('https')) {
        findings.note(entity.place, 'this now applies over both HTTP and HTTPS');
      }
    } else if (name === 'response-ratelimiting') {
      findings.lose(
        entity.place,
        `the plugin ${name} is left out: settle needs a header with a plain number for each limit, and refuses before the upstream is asked`,
      );
    } else if (LIMITS_OTHERWISE.test(name)) {
      findings.lose(entity.place, `the plugin ${name} is left out`);
    } else if (!others.get(name)?.push(entity.place)) {
      others.set(name, [entity.place]);
    }
  }
  for (const [name, [place = '', ...more]] of others) {
    const effect = GUARDS.test(name) ? ', so Weirgate lets in what it kept out' : '';
    const also = more.length > 0 ? ` (also at ${abridged(more, 3)})` : '';
    findings.note(place, `the plugin ${name} is left out${effect}${also}`);
  }
}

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
