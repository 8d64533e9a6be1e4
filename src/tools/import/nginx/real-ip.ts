import type { Findings } from '../findings.ts';
import { rangeOf } from '../selection/pattern.ts';
import { oneOrAll } from '../selection/written-match.ts';
import { type Context, inherited, setting } from './directive.ts';
import type { Location } from './locations.ts';
import type { Site } from './servers.ts';

type Settings = Record<string, unknown>;

/** `proxyProtocol`, `trustedProxies` and `addressHeader`, which a policy has once for all its limits. */
export function addressSettings(
  limited: readonly Location[],
  { listener }: Site,
  findings: Findings,
): Settings {
  const all = limited.map((location) => ({
    place: location.place,
    settings: listener.hasProxyProtocol
      ? behindBalancer(location, findings)
      : settingsIn(location.context, findings),
  }));
  const chosen = all.find(({ settings }) => settings.trustedProxies) ?? all[0];
  const odd = all.find(
    ({ settings }) => JSON.stringify(settings) !== JSON.stringify(chosen?.settings),
  );
  if (odd) {
    findings.lose(
      odd.place,
      `a policy finds the client's address in one way, so this block gets the real_ip settings of ${chosen?.place}`,
    );
  }
  return chosen?.settings ?? {};
}

function trustedRanges(context: Context, findings: Findings): string[] {
  return inherited(context, 'set_real_ip_from').flatMap(({ args: [range = ''], place }) => {
    if (rangeOf(range)) return [range];
    findings.lose(place, `${range} is left out of trustedProxies, which takes only addresses`);
    return [];
  });
}

/** For a socket with `proxy_protocol`, on which nginx requires the header of every peer. */
function behindBalancer({ context, place }: Location, findings: Findings): Settings {
  const ranges = trustedRanges(context, findings);
  const [source] = inherited(context, 'set_real_ip_from');
  const header = setting(context, 'real_ip_header') ?? 'X-Real-IP';
  if (!source) {
    findings.note(place, 'the client is the one that the PROXY header names, from any peer');
  } else if (header !== 'proxy_protocol') {
    findings.lose(
      source.place,
      `the client is the one that the PROXY header names: to believe ${header} from a proxy beyond the balancer, list both in trustedProxies`,
    );
  }
  const isFromAnyone = ranges.length === 0 || ranges.some((range) => range.endsWith('/0'));
  return { proxyProtocol: true, trustedProxies: isFromAnyone ? 1 : oneOrAll(ranges) };
}

function settingsIn(context: Context, findings: Findings): Settings {
  const ranges = trustedRanges(context, findings);
  const [directive = inherited(context, 'set_real_ip_from')[0]] = inherited(
    context,
    'real_ip_header',
  );
  if (!directive || ranges.length === 0) return {};
  const header = setting(context, 'real_ip_header') ?? 'X-Real-IP';
  if (header === 'proxy_protocol') {
    findings.lose(
      directive.place,
      'no listen here has the PROXY protocol: if the balancer sends it, set proxyProtocol and trustedProxies',
    );
    return {};
  }
  const isRecursive = setting(context, 'real_ip_recursive')?.toLowerCase() === 'on';
  if (header.toLowerCase() !== 'x-forwarded-for') {
    if (isRecursive && /forward/i.test(header)) {
      findings.lose(
        directive.place,
        `real_ip_recursive is left out, so the last address in ${header} is the client`,
      );
    }
    return { trustedProxies: oneOrAll(ranges), addressHeader: header };
  }
  if (!isRecursive && ranges.includes('0.0.0.0/0')) return { trustedProxies: 1 };
  if (!isRecursive) {
    findings.note(
      directive.place,
      'Weirgate looks past every trusted proxy in X-Forwarded-For, as under real_ip_recursive',
    );
  }
  return { trustedProxies: oneOrAll(ranges) };
}
