import { always, type Choices } from '../selection/choices.ts';
import { where } from '../selection/condition.ts';
import { type AddressRange, rangeOf } from '../selection/pattern.ts';
import { all, type Context, type Directive, refuse } from './directive.ts';

type Verdict = 'allow' | 'deny' | 'unlisted';

/** `allow` and `deny` make one list, which a block inherits only if it has neither. */
export const addressRules = (context: Context): Directive[] =>
  context
    .map((block) => block.filter(({ name }) => name === 'allow' || name === 'deny'))
    .find((rules) => rules.length > 0) ?? [];

/** The first rule that has the client's address decides. */
export function addressVerdicts(context: Context): Choices<Verdict> {
  const runs: { verdict: Verdict; ranges: AddressRange[] }[] = [];
  let rest: Verdict = 'unlisted';
  for (const rule of addressRules(context)) {
    const [verdict, written] = [rule.name as Verdict, rule.args.join(' ')];
    if (written === 'unix:') continue;
    if (written === 'all') {
      rest = verdict;
      break;
    }
    const range = rangeOf(written) ?? refuse(rule, `${verdict} takes one address or range, or all`);
    const last = runs.at(-1);
    if (last?.verdict === verdict) last.ranges.push(range);
    else runs.push({ verdict, ranges: [range] });
  }
  const listed = runs.map(({ verdict, ranges }) => ({
    when: where('ip', ranges),
    outcome: verdict,
  }));
  return [...listed, ...always(rest)];
}

export const deniesEveryone = (context: Context): boolean =>
  all(context[0], 'limit_except').length === 0 &&
  addressVerdicts(context).every(({ outcome }) => outcome === 'deny');
