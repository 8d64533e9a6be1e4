// Routes that are expressions are not imported. This finds the requests to close for them.

import { ALWAYS, both, type Condition, methodIn, where } from '../selection/condition.ts';
import { is, prefix } from '../selection/pattern.ts';
import { pathRegexOrWider } from './paths.ts';

const TOKEN = /r#".*?"#|"(?:\\.|[^"\\])*"|&&|\|\||[!=^<>]{2}|[\w.:/-]+|\S/gs;
const MAX_TOKENS = 1000;
const MAX_ALTERNATIVES = 64;

/**
 * The requests that a route's expression may match, as alternatives. Only tests of the method, the
 * host and the path are read. Every other test is taken to hold, so this never takes in too few.
 */
export function reachOf(expression: string): Condition[] {
  const tokens: string[] = expression.match(TOKEN) ?? [];
  if (tokens.length > MAX_TOKENS) return [ALWAYS];
  const reach = readGroup(tokens);
  return tokens.length === 0 ? reach : [ALWAYS];
}

/** Takes tokens up to the bracket that closes the group. */
function readGroup(tokens: string[]): Condition[] {
  let reach = readTerm(tokens);
  const operators = new Set<string | undefined>();
  while (tokens[0] === '&&' || tokens[0] === '||') {
    const operator = tokens.shift();
    operators.add(operator);
    const next = readTerm(tokens);
    // With both operators in a group, the union holds all that either order of them would match.
    reach =
      operator === '&&' && operators.size === 1
        ? reach.flatMap((one) => next.map((other) => both(one, other)))
        : [...reach, ...next];
    if (reach.length > MAX_ALTERNATIVES) reach = [ALWAYS];
  }
  return reach;
}

function readTerm(tokens: string[]): Condition[] {
  if (tokens[0] === '!') {
    tokens.shift();
    readTerm(tokens);
    return [ALWAYS];
  }
  if (tokens[0] === '(') {
    tokens.shift();
    const reach = readGroup(tokens);
    return tokens.shift() === ')' ? reach : [ALWAYS];
  }
  const test: string[] = [];
  for (let depth = 0; tokens.length > 0; ) {
    if (depth === 0 && /^(&&|\|\||\))$/.test(tokens[0] as string)) break;
    depth += Number(tokens[0] === '(') - Number(tokens[0] === ')');
    test.push(tokens.shift() as string);
  }
  return [test.length === 3 ? conditionOf(test) : ALWAYS];
}

function conditionOf([field, operator, quoted = '']: readonly string[]): Condition {
  const text = /^r#"(.*)"#$/s.exec(quoted)?.[1] ?? /^"([^\\$]*\$?)"$/.exec(quoted)?.[1];
  if (text === undefined) return ALWAYS;
  switch (`${field} ${operator}`) {
    case 'http.method ==':
      return methodIn([text]);
    case 'http.host ==':
      return where('host', [is(text.toLowerCase())]);
    case 'http.path ==':
      return where('path', [is(text)]);
    case 'http.path ^=':
      return where('path', [prefix(text)]);
    case 'http.path ~':
      return /^\^[^|]*$/.test(text) ? where('path', [pathRegexOrWider(text)]) : ALWAYS;
    default:
      return ALWAYS;
  }
}
