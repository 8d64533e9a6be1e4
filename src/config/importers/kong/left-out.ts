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
    } else if (LIMITS_OTHERWISE.test(name)) {
      findings.lose(entity.place, `the plugin ${name} is left out`);
    } else if (name !== 'key-auth' && !others.get(name)?.push(entity.place)) {
      others.set(name, [entity.place]);
    }
  }
  for (const [name, [place = '', ...more]] of others) {
    const effect = GUARDS.test(name) ? ', so Weirgate lets in what it kept out' : '';
    const also = more.length > 0 ? ` (also at ${abridged(more, 3)})` : '';
    findings.note(place, `the plugin ${name} is left out${effect}${also}`);
  }
}
