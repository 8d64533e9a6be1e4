import type { Refusal } from '../draft.ts';
import { isRefusalStatus } from '../draft.ts';
import type { Findings } from '../findings.ts';
import { all, inherited, refuse } from './directive.ts';
import { namedLocation } from './flow.ts';
import type { Location } from './locations.ts';
import type { Family } from './zones.ts';

const DEFAULT_STATUS = 503;
export const CLOSES_CONNECTION = 444;

const isRefusal = (status: number): boolean => Number.isInteger(status) && isRefusalStatus(status);

/** How a location answers a request that is over a limit. An `error_page` may change that. */
export function refusalAt(
  { context }: Location,
  server: Location,
  family: Family,
  findings: Findings,
): Refusal {
  const [directive] = inherited(context, `${family}_status`);
  const status = Number(directive?.args.join(' ') ?? DEFAULT_STATUS);
  if (directive && !isRefusal(status))
    refuse(directive, `${directive.name} must be from 400 to 599`);
  if (directive && status === CLOSES_CONNECTION) {
    findings.note(directive.place, 'nginx hangs up on 444, and Weirgate sends it as a status');
  }
  const page = inherited(context, 'error_page').find(({ args }) => args.includes(`${status}`));
  if (!page) return { status };

  const uri = page.args.at(-1) ?? '';
  const target = namedLocation(server, uri) ?? server.nested.find(({ path }) => path === uri);
  const [code, text] = all(target?.block, 'return')[0]?.args ?? [];
  const override = page.args.find((arg) => arg.startsWith('='))?.slice(1);
  const sent = Number(override || (override === '' ? (code ?? status) : status));
  if (!isRefusal(sent) || uri.includes('://')) {
    findings.lose(
      page.place,
      `a refusal must have a status from 400 to 599, so it stays ${status}`,
    );
    return { status };
  }
  return { status: sent, body: text && !text.includes('$') ? bodyOf(text) : undefined };
}

/** A map is sent as JSON. */
function bodyOf(text: string): unknown {
  try {
    return text.trimStart().startsWith('{') ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}
