import type { VNode } from 'preact';
import { GLOBAL_KEY } from '../../../core/key.ts';
import { api } from '../api.ts';
import type { KeyQuery, Top, TopEntry } from '../api-types.ts';
import { duration } from '../format.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { useNode } from '../hooks/use-node.ts';
import { Card } from '../parts/card.tsx';
import { scopeOf } from '../status.ts';
import { countOf, Ranking } from './ranking.tsx';

const COUNT = 8;

/** A global limit's refusals are listed by the callers that they met. */
function mostRefused({ refused, turnedAway }: Top): TopEntry[] {
  const isNamed = ({ key, limit }: TopEntry): boolean =>
    key === GLOBAL_KEY && turnedAway.some((each) => each.limit === limit);
  return [...refused.filter((entry) => !isNamed(entry)), ...turnedAway]
    .sort((a, b) => countOf(b) - countOf(a))
    .slice(0, COUNT);
}

interface Props {
  readonly limit: string | undefined;
  onChoose(query: KeyQuery): void;
}

export function Rankings({ limit, onChoose }: Props): VNode {
  const { status } = useNode();
  const { value: top, error } = useAnswer(() => api.top(COUNT, limit), limit, { everyMs: 1000 });
  const scope = scopeOf(status.store);
  const caption = (unit: string): string => {
    if (error) return `Out of date. ${error.message}`;
    if (!top) return 'Loading…';
    return `${unit} in the last ${duration(top.windowSeconds * 1000)}${limit ? `, under ${limit}` : ''}`;
  };
  const refused = top ? mostRefused(top) : [];
  const { wouldRefuse = [], heaviest = [] } = top ?? {};
  return (
    <>
      <Card id="most-refused" title="Most refused" scope={scope}>
        <p class="footnote">{caption('Refusals')}</p>
        <Ranking kind="refused" entries={refused} onChoose={onChoose} />
        {top && refused.length === 0 && <p class="empty">Nobody has been refused.</p>}
        {wouldRefuse.length > 0 && <h3>Shadow limits would have refused</h3>}
        <Ranking kind="would-refuse" entries={wouldRefuse} onChoose={onChoose} />
      </Card>
      <Card id="heaviest" title="Heaviest" scope={scope}>
        <p class="footnote">
          {caption(heaviest.some(({ currency }) => currency) ? 'Spent' : 'Tokens spent')}
        </p>
        <Ranking kind="heaviest" entries={heaviest} onChoose={onChoose} />
        {top && heaviest.length === 0 && <p class="empty">Nobody has spent anything.</p>}
      </Card>
    </>
  );
}
