// This folder is `weirgate test`. It reads a file of cases, plays their requests through real
// exchanges on a virtual clock, and compares the answers with those expected.

import { isCollection, isScalar, visit } from 'yaml';
import type { Config } from '../../config/config.ts';
import { isMapValue } from '../../config/fields.ts';
import { MAX_NESTING, readText } from '../../config/load.ts';
import { PolicyYaml } from '../../config/policy-yaml.ts';
import { problemsOf } from '../../config/problems.ts';
import { YamlFile } from '../../config/yaml-document.ts';
import { SetupError } from '../../core/setup-error.ts';
import { casesSchema } from './cases-schema.ts';
import { differencesOf } from './differences.ts';
import { playCase } from './play.ts';

export interface CaseResult {
  readonly name: string;
  /** Each with the file and line of its expectation. */
  readonly differences: readonly string[];
}

/** Throws a SetupError that lists every mistake in the file. */
export async function testPolicy(policy: Config, casesFile: string): Promise<CaseResult[]> {
  const yaml = await readYaml(casesFile);
  if (!isMapValue(yaml.value))
    throw new SetupError([`${casesFile}:1: has no cases: list them under the key cases`]);
  const { data, error } = casesSchema(policy).safeParse(yaml.value);
  if (error) throw new SetupError(yaml.describe(error.issues.flatMap(problemsOf)));

  const results: CaseResult[] = [];
  for (const [i, { name, start, steps }] of data.entries()) {
    const answers = await playCase(policy, start, steps);
    const problems = steps.flatMap(({ expect }, j) =>
      differencesOf(expect, answers[j] ?? []).map(({ path, message }) => ({
        path: ['cases', i, 'steps', j, 'expect', ...path],
        message,
      })),
    );
    results.push({ name, differences: yaml.describe(problems) });
  }
  return results;
}

async function readYaml(name: string): Promise<PolicyYaml> {
  const file = await YamlFile.parse(name, await readText(name), '1.2', MAX_NESTING);
  if (file.problems.size === 0) keepNumbersInJson(file);
  return new PolicyYaml(file, 'a file of cases');
}

/** Elsewhere a 1.0 is read as text, to keep its digits. In what is sent as JSON it must stay a number. */
function keepNumbersInJson({ document }: YamlFile): void {
  visit(document, {
    Pair(_, { key, value }) {
      if (!isScalar(key) || !/^(body|claims)$/.test(`${key.value}`) || !isCollection(value)) return;
      visit(value, {
        Scalar(_, scalar) {
          if (typeof scalar.value === 'number') scalar.source = `${scalar.value}`;
        },
      });
    },
  });
}
