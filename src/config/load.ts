// This folder turns a policy file, or the equivalent flags, into a checked `Config`.
// This file reads it. The `*-schema.ts` files say what each setting may be, and `problems.ts` words
// what is wrong.

import { hash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { dirname } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { SetupError } from '../core/setup-error.ts';
import type { Config } from './config.ts';
import { isMapValue } from './fields.ts';
import { forMiddleware } from './middleware-policy.ts';
import { policySchema } from './policy-schema.ts';
import { PolicyYaml } from './policy-yaml.ts';
import { describeFileFault, type PathProblem, problemsOf } from './problems.ts';
import type { Runner } from './server-settings.ts';
import { expandVariables, withoutVariables } from './variables.ts';
import { YamlFile } from './yaml-document.ts';

export const MAX_NESTING = 32;
const MAX_POLICY_MIB = 4;
const MAX_POLICY_BYTES = MAX_POLICY_MIB * 2 ** 20;

/** Settings from the command line, in the shape of a policy. They replace a file's own. */
export type Overrides = Record<string, unknown>;

/** Whose part of a file is wanted. */
export type Place = 'gateway' | 'app';

/** Throws a SetupError that lists everything that is wrong. `prepare` can change the settings before variables and overrides are applied. */
export async function loadPolicy(
  file: string,
  overrides: Overrides = {},
  prepare = (settings: Overrides): Overrides => settings,
  at: Place = 'gateway',
): Promise<Config> {
  const yaml = new PolicyYaml(await YamlFile.parse(file, await readText(file), '1.2', MAX_NESTING));
  await nextTurn();
  if (!isMapValue(yaml.value)) {
    const fault = yaml.value === null ? 'is empty' : 'is not a map of settings';
    throw new SetupError([`${file}: ${fault}: a policy needs upstream and limits`]);
  }
  const problems: PathProblem[] = [];
  const { settings, runner } =
    at === 'app' ? forMiddleware(yaml.value) : { settings: yaml.value, runner: 'server' as const };
  const kept = Object.entries(prepare(settings)).filter(([key]) => !Object.hasOwn(overrides, key));
  const written = expandVariables(Object.fromEntries(kept), process.env, problems) as Overrides;
  const policy = check({ ...written, ...overrides }, dirname(file), problems, runner);
  if (policy) return { ...policy, hash: hashOf({ ...Object.fromEntries(kept), ...overrides }) };

  const safe = withoutVariables(problems, kept, process.env);
  const isFlag = ({ path }: PathProblem): boolean => Object.hasOwn(overrides, path[0] ?? '');
  throw new SetupError([
    ...safe.filter(isFlag).map(describeFlagProblem),
    ...yaml.describe(safe.filter((problem) => !isFlag(problem))),
  ]);
}

export function policyFromFlags(settings: Overrides): Config {
  const problems: PathProblem[] = [];
  const policy = check(settings, '.', problems);
  if (policy) return { ...policy, hash: hashOf(settings) };
  throw new SetupError(problems.map(describeFlagProblem));
}

/** For a middleware. Its values are the program's own, so no variables are filled in. */
export function policyFromObject(written: Overrides): Config {
  const problems: PathProblem[] = [];
  const { settings, runner } = forMiddleware(written);
  const policy = check(settings, '.', problems, runner);
  if (policy) return policy;
  throw new SetupError(
    problems.map(({ path, message }) => `${['policy', ...path].join('.')}: ${message}`),
  );
}

/** The settings that may differ between the nodes of one fleet. */
const PER_NODE = /^(listen|extProc|decisionApi|admin|state|store|database|workers|webhooks)$/;

function hashOf(settings: Overrides): string {
  const shared = Object.entries(settings).filter(([key]) => !PER_NODE.test(key));
  return hash('sha256', JSON.stringify(Object.fromEntries(shared))).slice(0, 12);
}

let lastSchema:
  | { folder: string; runner: Runner; schema: ReturnType<typeof policySchema> }
  | undefined;

/** Building a schema takes longer than checking most policies, and each reload needs the same one. */
function schemaFor(folder: string, runner: Runner = 'server'): ReturnType<typeof policySchema> {
  if (lastSchema?.folder !== folder || lastSchema.runner !== runner)
    lastSchema = { folder, runner, schema: policySchema(folder, runner) };
  return lastSchema.schema;
}

function check(
  written: unknown,
  folder: string,
  problems: PathProblem[],
  runner?: Runner,
): Config | undefined {
  // If a value uses an unset variable, report only that, and not the errors that it causes.
  const unset = new Set(problems.map(({ path }) => path.join('\n')));
  const { data, error } = schemaFor(folder, runner).safeParse(written);
  for (const problem of error?.issues.flatMap(problemsOf) ?? []) {
    const isConsequence = problem.path.some((_, i, path) =>
      unset.has(path.slice(0, i + 1).join('\n')),
    );
    if (!isConsequence) problems.push(problem);
  }
  return problems.length === 0 ? data : undefined;
}

function describeFlagProblem({ path, message }: PathProblem): string {
  const key = String(path.findLast((step) => typeof step === 'string'));
  return `--${key.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}: ${message}`;
}

export async function readText(file: string, fd?: number): Promise<string> {
  try {
    const bytes = await buffer(createReadStream(file, { fd, end: MAX_POLICY_BYTES }));
    if (bytes.length > MAX_POLICY_BYTES) throw new Error(`it is larger than ${MAX_POLICY_MIB} MiB`);
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (error) {
    throw new SetupError([`cannot read ${file}: ${describeFileFault(error)}`]);
  }
}
