import type { Path, PathProblem } from './problems.ts';

// It also finds the start of one that is misspelt, which then has no name.
const VARIABLE = /\$(\$?)\{(?:([A-Za-z_]\w*)(?::-((?:[^}$]|\$(?!\{))*))?\}|(?=\s*[A-Za-z_]))/g;
/** A whole value, or the whole credential of an Authorization header, in the spelling of a shell or of Kubernetes. */
const WITHOUT_BRACES =
  /^\$+(?:[A-Z_][A-Z\d_]{3,}|\([A-Z_][A-Z\d_]*\))$|(?<=^(?:[Bb]earer|BEARER|[Bb]asic|[Tt]oken|Api-?[Kk]ey) +)\$+\(?[A-Za-z_]\w*\)?(?=\s*$)/;
// Taken for text, such a slip would make a secret that anyone can guess.
const MISSPELT = `is not a variable that can be filled in: write \${NAME} or \${NAME:-default}, or double the $ to mean the text`;

/** The spelling of a text that `expandVariables` gives back as it is. */
export function escapeVariables(text: string): string {
  if (WITHOUT_BRACES.test(text)) return text.replace('$', () => '$$');
  return text.replace(VARIABLE, (whole) => `$${whole}`);
}

/** Fills in environment variables. It works on parsed values, so a variable cannot add keys. */
export function expandVariables(
  value: unknown,
  env: NodeJS.ProcessEnv,
  problems: PathProblem[],
  path: Path = [],
): unknown {
  const expandChild = (child: unknown, step: PropertyKey): unknown =>
    expandVariables(child, env, problems, [...path, step]);
  if (Array.isArray(value)) return value.map(expandChild);
  if (typeof value === 'object' && value !== null) {
    return Object.fromEntries(Object.entries(value).map(([key, v]) => [key, expandChild(v, key)]));
  }
  if (typeof value !== 'string') return value;

  const unfilled = (text: string): string => {
    if (text.startsWith('$$')) return text.slice(1);
    problems.push({ path, message: MISSPELT });
    return text;
  };
  if (WITHOUT_BRACES.test(value)) return value.replace(WITHOUT_BRACES, unfilled);
  return value.replace(VARIABLE, (whole, escaped: string, name?: string, fallback?: string) => {
    if (escaped || name === undefined) return unfilled(whole);
    // An empty variable is nearly always a secret that failed to arrive.
    const filled = env[name] || fallback;
    if (filled !== undefined) return filled;
    const state = env[name] === undefined ? 'not set' : 'empty';
    problems.push({
      path,
      message: `the environment variable ${name} is ${state}: set it, or write \${${name}:-default}`,
    });
    return whole;
  });
}

/** Puts a variable's name where a message quotes its value, which may be a secret. */
export function withoutVariables(
  problems: readonly PathProblem[],
  settings: unknown,
  env: NodeJS.ProcessEnv,
): PathProblem[] {
  const names = new Set(
    Array.from(JSON.stringify(settings).matchAll(VARIABLE), ([, , name = '']) => name),
  );
  const hide = (message: string, name: string): string => {
    const value = env[name]?.trim() ?? '';
    // A short value is a number or a word, which the message needs.
    return value.length < 8 ? message : message.replaceAll(value, () => `\${${name}}`);
  };
  return problems.map(({ path, message }) => ({ path, message: [...names].reduce(hide, message) }));
}
