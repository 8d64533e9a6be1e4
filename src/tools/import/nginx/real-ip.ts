import type { Findings } from '../findings.ts';
import { rangeOf } from '../selection/pattern.ts';
import { oneOrAll } from '../selection/written-match.ts';
import { type Context, inherited, setting } from './directive.ts';
import type { Location } from './locations.ts';

type Settings = Record<string, unknown>;

/** `trustedProxies` and `addressHeader`, which a policy has once for all its limits. */
export function addressSettings(limited: readonly Location[], findings: Findings): Settings {
  const all = limited.map(({ context, place }) => ({
    place,
    settings: settingsIn(context, findings),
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

function settingsIn(context: Context, findings: Findings): Settings {
  const sources = inherited(context, 'set_real_ip_from');
  const ranges = sources.flatMap(({ args: [range = ''], place }) => {
    if (rangeOf(range)) return [range];
    findings.lose(place, `${range} is left out of trustedProxies, which takes only addresses`);
    return [];
  });
  const [directive = sources[0]] = inherited(context, 'real_ip_header');
  if (!directive || ranges.length === 0) return {};
  const header = setting(context, 'real_ip_header') ?? 'X-Real-IP';
  if (header === 'proxy_protocol') {
    findings.lose(
      directive.place,
      'Weirgate does not read the PROXY protocol: have the balancer send X-Forwarded-For',
    );
    return { trustedProxies: oneOrAll(ranges) };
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
