// This folder is `weirgate import`. It reads an nginx or Kong configuration into a draft, prints that
// as a policy, and reports whatever it could not carry over.

import { parse } from 'yaml';
import { isMapValue } from '../../config/fields.ts';
import { LEAST_SECRET_BYTES } from '../../config/jwt-schema.ts';
import { policySchema } from '../../config/policy-schema.ts';
import { type PathProblem, problemsOf } from '../../config/problems.ts';
import { expandVariables } from '../../config/variables.ts';
import { SetupError } from '../../core/setup-error.ts';
import type { Draft } from './draft.ts';
import type { Finding } from './findings.ts';
import { draftFromKong } from './kong/index.ts';
import { draftFromNginx } from './nginx/index.ts';
import { printDraft } from './print.ts';
import { resetComparisons, TooComplexError } from './selection/condition.ts';

const DRAFTERS = { nginx: draftFromNginx, kong: draftFromKong };

export type Source = keyof typeof DRAFTERS;

export interface Imported {
  readonly policy: string;
  readonly findings: readonly Finding[];
}

/** Throws a SetupError if the file cannot be read. */
export async function importPolicy(source: Source, file: string): Promise<Imported> {
  const draft = await draftOf(source, file);
  const policy = printDraft(draft, file);
  const faults = faultsOf(policy, draft.secrets).map((message) => ({
    place: file,
    message,
    isLoss: true,
  }));
  if (faults.length === 0) return { policy, findings: draft.findings };
  const findings = [...faults, ...draft.findings];
  return { policy: printDraft({ ...draft, findings }, file), findings };
}

async function draftOf(source: Source, file: string): Promise<Draft> {
  resetComparisons();
  try {
    return await DRAFTERS[source](file);
  } catch (error) {
    if (!(error instanceof TooComplexError)) throw error;
    throw new SetupError([`${file}: its rules combine in too many ways: import it in parts`]);
  }
}

/** Certificates and keys need not be on the machine that imports, nor be readable by its user. */
function withoutFiles({ tls, upstream, routes, ...rest }: Record<string, unknown>): object {
  const bare = (written: unknown): unknown => {
    if (!isMapValue(written)) return written;
    const { ca, cert, key, ...others } = written;
    return others;
  };
  return {
    ...rest,
    ...(upstream !== undefined && { upstream: bare(upstream) }),
    ...(Array.isArray(routes) && {
      routes: routes.map((route) => ({ ...route, upstream: bare(route.upstream) })),
    }),
  };
}

/** The original may hold a value that no policy can, such as a rate past the largest. */
export function faultsOf(policy: string, secrets: readonly string[] = []): string[] {
  const env = Object.fromEntries(secrets.map((name) => [name, 'x'.repeat(LEAST_SECRET_BYTES)]));
  const unfilled: PathProblem[] = [];
  const written = parse(policy, { uniqueKeys: false, maxAliasCount: -1 });
  const settings = expandVariables(withoutFiles(written), env, unfilled);
  const issues = policySchema('.').safeParse(settings).error?.issues ?? [];
  return [...unfilled, ...issues.flatMap(problemsOf)].map(
    ({ path, message }) => `mend ${path.join('.')} in the policy: ${message}`,
  );
}
