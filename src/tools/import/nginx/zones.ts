import { all, type Block, type Directive, refuse } from './directive.ts';

export const FAMILIES = ['limit_req', 'limit_conn'] as const;
export type Family = (typeof FAMILIES)[number];

export interface Zone {
  readonly family: Family;
  readonly name: string;
  readonly place: string;
  readonly key: string;
  /** As a policy writes it. Only `limit_req` has one. */
  readonly rate: string | undefined;
}

/** One `limit_req` or `limit_conn`. */
export interface Use {
  readonly zone: string;
  /** The most requests that are admitted at once. */
  readonly capacity: number;
  /** How many of those have to wait. */
  readonly queue: number;
}

export function zonesOf(http: Block, family: Family): Zone[] {
  const names = new Set<string>();
  return all(http, `${family}_zone`).map((directive) => {
    const [key = '', ...rest] = directive.args;
    const options = optionsOf(
      directive,
      rest,
      family === 'limit_req' ? ['zone', 'rate', 'sync'] : ['zone'],
    );
    const name = options.get('zone')?.split(':')[0];
    if (!name) refuse(directive, `${directive.name} needs a key, and then zone=NAME:SIZE`);
    if (names.has(name)) refuse(directive, `the zone ${name} is defined twice`);
    names.add(name);
    const rate = family === 'limit_req' ? rateOf(directive, options.get('rate') ?? '1') : undefined;
    return { family, name, place: directive.place, key, rate };
  });
}

function rateOf(directive: Directive, written: string): string {
  const [, count, unit] = /^0*([1-9]\d*)(?:r\/([sm]))?$/.exec(written) ?? [];
  if (!count)
    refuse(directive, `rate=${written} must be a whole number and r/s or r/m, such as 10r/s`);
  return `${count}/${unit === 'm' ? 'min' : 's'}`;
}

export function useOf(directive: Directive): Use {
  const { name, args } = directive;
  if (name === 'limit_conn') {
    if (args.length !== 2) refuse(directive, 'write limit_conn ZONE NUMBER;');
    return { zone: args[0] as string, capacity: countOf(directive, args[1] as string), queue: 0 };
  }
  const options = optionsOf(directive, args, ['zone', 'burst', 'delay', 'nodelay']);
  const zone = options.get('zone') || refuse(directive, 'limit_req needs zone=NAME');
  const [burst = 0, delay = 0] = ['burst', 'delay'].map((option) => {
    const written = options.get(option);
    return written === undefined ? 0 : countOf(directive, written);
  });
  // nginx's burst is what may come on top of one request.
  return {
    zone,
    capacity: burst + 1,
    queue: options.has('nodelay') ? 0 : Math.max(0, burst - delay),
  };
}

function countOf(directive: Directive, written: string): number {
  if (/^0*[1-9]\d{0,11}$/.test(written)) return Number(written);
  return refuse(directive, `"${written}" in ${directive.name} must be a whole number above 0`);
}

function optionsOf(
  directive: Directive,
  args: readonly string[],
  known: readonly string[],
): Map<string, string> {
  return new Map(
    args.map((arg): [string, string] => {
      const [name = '', ...value] = arg.split('=');
      if (known.includes(name)) return [name, value.join('=')];
      return refuse(
        directive,
        `${directive.name} takes ${known.join(', ')}, and not "${arg}": is a ; missing?`,
      );
    }),
  );
}
