import type { Path, PathProblem } from './problems.ts';

const VARIABLE = /\$(\$?)\{([A-Za-z_]\w*)(?::-((?:[^}$]|\$(?!\{))*))?\}/g;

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

  return value.replace(VARIABLE, (whole, escaped: string, name: string, fallback?: string) => {
    if (escaped) return whole.slice(1);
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
