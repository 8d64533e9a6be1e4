import { closest, distance } from 'fastest-levenshtein';
import type { z } from 'zod';

export type Path = readonly PropertyKey[];

/** A fault in a policy, at a key. */
export interface PathProblem {
  readonly path: Path;
  readonly message: string;
}

export type ReportProblem = (path: Path, message: string) => void;

export function problemsOf(issue: z.core.$ZodIssue): PathProblem[] {
  if (issue.code !== 'unrecognized_keys') return [issue];
  const known = issue.message.split(', ');
  return issue.keys.map((key) => ({
    path: [...issue.path, key],
    message: unknownKeyMessage(key, known),
  }));
}

export function unknownKeyMessage(key: string, known: readonly string[]): string {
  const letters = (text: string): string => text.toLowerCase().replace(/[-_]/g, '');
  const spellings = known.map(letters);
  const sought = letters(key.slice(0, 64));
  if (known.length === 0) return 'unknown key: there are none here';
  const nearest = closest(sought, spellings);
  return distance(sought, nearest) <= Math.min(2, Math.ceil(nearest.length / 3))
    ? `unknown key: did you mean "${known[spellings.indexOf(nearest)]}"?`
    : `unknown key: the keys here are ${known.join(', ')}`;
}

const FILE_FAULTS: Record<string, string> = {
  ENOENT: 'there is no such file',
  EACCES: 'permission to read it is denied',
  EISDIR: 'it is a folder',
  ERR_ENCODING_INVALID_ENCODED_DATA: 'it is not UTF-8 text: save it as UTF-8',
};

export function describeFileFault(error: unknown): string {
  const { code = '', message } = error as NodeJS.ErrnoException;
  return FILE_FAULTS[code] ?? message;
}
