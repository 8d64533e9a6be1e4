import { type Choices, mapOutcomes, simplified } from '../selection/choices.ts';
import { escapeRegex, finds, regexOf } from '../selection/regex.ts';
import type { Directive } from './directive.ts';
import type { Variables } from './variables.ts';

// These have one spelling, so a map's disregard of letter case changes nothing.
const CASELESS = /^\$(host|remote_addr|request_method)$/;

/** For which requests an `if` holds. Undefined if a policy cannot tell exactly. */
export function conditionOf(
  { args, place }: Directive,
  variables: Variables,
): Choices<boolean> | undefined {
  const [source = '', operator = '', operand = '', ...rest] = withoutParentheses(args);
  const entries = entriesFor(
    source,
    operator.replace(/^!=?/, (not) => not.slice(1)),
    operand,
  );
  if (!entries || rest.length > 0 || !source.startsWith('$')) return undefined;
  // A policy's host has no port.
  if (source === '$http_host' && operand.includes(':')) return undefined;
  const block = entries.map(([name, holds]) => ({ name, args: [holds ? '1' : ''], place }));
  const results = variables.exactlyMapped({ name: 'map', args: [source, '$if'], place, block });
  const isNegated = operator.startsWith('!');
  return results && simplified(mapOutcomes(results, (value) => value.length > 0 !== isNegated));
}

function withoutParentheses(args: readonly string[]): string[] {
  const words = [...args];
  if (words[0] === '(') words.shift();
  else words[0] = words[0]?.slice(1) ?? '';
  const last = words.pop() ?? '';
  return last === ')' ? words : [...words, last.slice(0, -1)];
}

/** The entries of a `map` that makes the same test. */
function entriesFor(
  source: string,
  operator: string,
  operand: string,
): [entry: string, holds: boolean][] | undefined {
  if (operator === '') {
    return [
      ['', false],
      ['0', false],
      ['default', true],
    ];
  }
  if (operator === '=') {
    if (operand.includes('$')) return undefined;
    const isText = operand === '' || CASELESS.test(source);
    return [[isText ? `\\${operand}` : `~^${escapeRegex(operand)}$`, true]];
  }
  const regex = /^~\*?$/.test(operator) && regexOf(operand, operator === '~*');
  if (!regex) return undefined;
  // Unlike an if, a map tries no regular expression on an empty text.
  return [
    ['', finds(regex, '')],
    [operator + operand, true],
  ];
}
