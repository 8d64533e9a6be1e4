// Compares the answers to one step with what it expects.

import { isMapValue } from '../../config/fields.ts';
import type { Path, PathProblem } from '../../config/problems.ts';
import { fromWire } from '../../core/text.ts';
import { valuesOfHeader } from '../../http/headers.ts';
import { count, seconds } from '../replay/report/words.ts';
import type { Answer, Expectation } from './case.ts';

const MOST_SHOWN = 200;

/** With `admitted`, the other expectations are about the last answer. Without it, they are about each. */
export function differencesOf(expected: Expectation, answers: readonly Answer[]): PathProblem[] {
  const whichIs = (i: number): string => {
    const number =
      answers.length > 1 ? `request ${count(i + 1)} of ${count(answers.length)}, ` : '';
    return `(${number}at ${seconds(answers[i]?.sentAtMs ?? 0)})`;
  };
  const differences = countDifferences(expected, answers, whichIs);
  for (let i = expected.admitted === undefined ? 0 : answers.length - 1; i < answers.length; i++) {
    const found = [...answerDifferences(expected, answers[i] as Answer)];
    for (const { path, message } of found)
      differences.push({ path, message: `${message} ${whichIs(i)}` });
    // Those that follow would mostly say the same.
    if (found.length > 0) break;
  }
  return differences;
}

function countDifferences(
  { admitted }: Expectation,
  answers: readonly Answer[],
  whichIs: (i: number) => string,
): PathProblem[] {
  const actual = answers.filter(({ isAdmitted }) => isAdmitted).length;
  if (admitted === undefined || admitted === actual) return [];
  const first = answers.findIndex(({ isAdmitted }) => !isAdmitted);
  const refusal = answers[first];
  const detail = refusal
    ? `. The first other answer was ${statusOf(refusal)} ${whichIs(first)}`
    : '';
  return [{ path: ['admitted'], message: mismatch(count(admitted), count(actual)) + detail }];
}

function* answerDifferences(expected: Expectation, answer: Answer): Generator<PathProblem> {
  const { status, limit, retryAfter, wait, headers = {}, body } = expected;
  const at = (path: Path, wanted: unknown, got: unknown): PathProblem => ({
    path,
    message: mismatch(wanted, got),
  });
  if (status !== undefined && status !== answer.status)
    yield at(['status'], status, statusOf(answer));
  if (limit !== undefined && limit !== answer.limit)
    yield at(['limit'], `a refusal by ${limit}`, statusOf(answer));
  const retryAfterMs = Number(headerOf(answer, 'retry-after') ?? Number.NaN) * 1000;
  if (retryAfter !== undefined && retryAfter !== retryAfterMs) {
    const got = Number.isNaN(retryAfterMs) ? 'none' : seconds(retryAfterMs);
    yield at(['retryAfter'], seconds(retryAfter), got);
  }
  if (wait !== undefined && wait !== answer.waitMs)
    yield at(['wait'], seconds(wait), seconds(answer.waitMs));
  for (const [name, value] of Object.entries(headers)) {
    const got = headerOf(answer, name.toLowerCase());
    if ((value ?? undefined) !== got)
      yield at(['headers', name], shown(value ?? undefined), shown(got));
  }
  if (body !== undefined)
    yield* valueDifferences(
      ['body'],
      body,
      typeof body === 'string' ? answer.body : jsonOf(answer),
    );
}

/** A map need only have the expected keys. */
function* valueDifferences(path: Path, wanted: unknown, got: unknown): Generator<PathProblem> {
  if (isMapValue(wanted) && isMapValue(got)) {
    for (const [key, value] of Object.entries(wanted))
      yield* valueDifferences(
        [...path, key],
        value,
        Object.hasOwn(got, key) ? got[key] : undefined,
      );
  } else if (Array.isArray(wanted) && Array.isArray(got) && wanted.length === got.length) {
    for (const [i, value] of wanted.entries()) yield* valueDifferences([...path, i], value, got[i]);
  } else if (wanted !== (got ?? null)) {
    yield { path, message: mismatch(shown(wanted), shown(got)) };
  }
}

const mismatch = (wanted: unknown, got: unknown): string => `expected ${wanted}, but got ${got}`;

function shown(value: unknown): string {
  const text = JSON.stringify(value) ?? 'none';
  return text.length > MOST_SHOWN ? `${text.slice(0, MOST_SHOWN)}…` : text;
}

function statusOf(answer: Answer): string {
  const { status, limit, isAdmitted } = answer;
  if (isAdmitted) return `${status} from the upstream`;
  if (limit !== undefined) return `${status} from the limit ${limit}`;
  const { error } = Object(jsonOf(answer));
  return `${status} ${error?.code ?? 'from Weirgate'}`;
}

function headerOf({ headers }: Answer, name: string): string | undefined {
  const values = valuesOfHeader(headers, name);
  return values.length > 0 ? fromWire(values.join(', ')) : undefined;
}

function jsonOf({ body }: Answer): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return body;
  }
}
