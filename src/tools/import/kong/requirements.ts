// What a route asks of a request besides its path: a method, a host and headers.

import { ALWAYS, type Condition, methodIn, where } from '../selection/condition.ts';
import { hostPattern, is } from '../selection/pattern.ts';
import { NO_RE2, type Regex, regexOf } from '../selection/regex.ts';
import type { Route } from './declared.ts';
import { isTemplate } from './entity.ts';

/** Something that a route asks of a request. With a problem, it takes in more requests than it should. */
interface Requirement {
  readonly when: Condition;
  readonly problem?: string | undefined;
}

const unreadable = (problem: string): Requirement => ({ when: ALWAYS, problem });
export const template = (field: string): string => `has a template in its ${field}`;

export function methodRequirement(methods: readonly string[]): Requirement {
  if (methods.some(isTemplate)) return unreadable(template('methods'));
  return {
    when: methods.length > 0 ? methodIn(methods.map((each) => each.toUpperCase())) : ALWAYS,
  };
}

/** Alternatives: one for the hosts of each port, and one for those that name none. */
export function hostRequirements(hosts: readonly string[]): Requirement[] {
  if (hosts.length === 0) return [{ when: ALWAYS }];
  if (hosts.some(isTemplate)) return [unreadable(template('hosts'))];
  const portOf = (host: string): string => /:\d+$/.exec(host)?.[0] ?? '';
  return [...new Set(hosts.map(portOf))].map((port) => {
    const names = hosts
      .filter((host) => portOf(host) === port)
      .map((host) => hostPattern(host.replace(/:\d+$/, '')));
    const sentPort = regexOf(/^:(80|443)$/.test(port) ? `^[^:]*(${port})?$` : `${port}$`) as Regex;
    return { when: [...where('host', names), ...(port ? where('header:host', [sentPort]) : [])] };
  });
}

export function headerRequirements({ entity }: Route): Requirement[] {
  const headers = entity.child('headers');
  return headers.keys().map((name) => {
    const values = headers.texts(name);
    if (values.some(isTemplate)) return unreadable(template('headers'));
    const [only = ''] = values;
    const regex = values.length === 1 && only.startsWith('~*') && regexOf(only.slice(2), true);
    if (regex === undefined) return unreadable(`has a value of ${name} that ${NO_RE2}`);
    const patterns = regex ? [regex] : values.map((value) => is(value, true));
    return { when: where(`header:${name.toLowerCase()}`, patterns) };
  });
}
