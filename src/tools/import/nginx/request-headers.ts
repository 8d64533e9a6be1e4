import type { Findings } from '../findings.ts';
import type { Target } from '../routes.ts';
import { type Context, inherited } from './directive.ts';

// The gateway sets these itself, or they belong to one connection.
const HANDLED =
  /^(host|connection|upgrade|proxy|accept-encoding|x-request-id|x-forwarded-(for|host|proto))$/;
// The gateway drops a caller's own, so nobody can forge them.
const DROPPED = /^(x-real-ip|forwarded|x-forwarded-.*)$/;
const CALLERS_HOST = /^\$(host|http_host)(:(\d+|\$server_port))?$/;

/**
 * The `Host` that the upstream gets. Undefined if a policy cannot send it.
 * `proxyHost` is nginx's `$proxy_host`, such as the name of an `upstream` block, where the gateway would send another.
 */
export function hostSettings(
  written: string,
  proxyHost: string | undefined,
): Pick<Target, 'preservesHost' | 'headers'> | undefined {
  if (CALLERS_HOST.test(written)) return { preservesHost: true };
  const host = written === '$proxy_host' ? proxyHost : written;
  if (host === undefined) return { preservesHost: false };
  const isFixed = /^[\w.-]+(:\d+)?$/.test(host);
  return isFixed ? { preservesHost: false, headers: { Host: host } } : undefined;
}

/** `module` is `proxy` or `grpc`. */
export const writtenHost = (context: Context, module: string): string =>
  inherited(context, `${module}_set_header`).find(({ args }) => args[0]?.toLowerCase() === 'host')
    ?.args[1] ?? '$proxy_host';

/** No message repeats a value, which may be a secret. */
export function reportHeaders(context: Context, module: string, findings: Findings): void {
  for (const { args, place } of inherited(context, `${module}_set_header`)) {
    const [name = '', value = ''] = args;
    const lower = name.toLowerCase();
    const isPassedOn = value.toLowerCase() === `$http_${lower.replaceAll('-', '_')}`;
    if (HANDLED.test(lower) || isPassedOn) continue;
    if (DROPPED.test(lower)) {
      findings.note(place, `Weirgate sends X-Forwarded-For, -Host and -Proto, and no ${name}`);
    } else {
      findings.lose(
        place,
        `the upstream gets the caller's own ${name}: if it trusts that header, set it in the upstream's headers`,
      );
    }
  }
}
