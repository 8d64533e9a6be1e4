// The fair queues: for each upstream, its seats, who waits for them and who uses them.

import type { VNode } from 'preact';
import type { KeyShare } from '../../../core/queue-events.ts';
import type { LimitStatus, QueueStatus } from '../api-types.ts';
import { exact, milliseconds, percent, perSecond, total } from '../format.ts';
import type { Counter } from '../history.ts';
import { useNode } from '../hooks/use-node.ts';
import { Card } from '../parts/card.tsx';
import { Figure } from '../parts/figure.tsx';
import { ShadowTag } from '../parts/labels.tsx';
import { KeyName } from '../parts/names.tsx';
import { isFairQueue } from '../status.ts';

const PHASES: Readonly<Record<QueueStatus['phase'], string>> = {
  fixed: 'set by max',
  open: 'no overload seen',
  ramp: 'finding the capacity',
  hold: 'found automatically',
};

export function QueuePanel(): VNode | null {
  const { limits, queues, store } = useNode().status;
  const queueLimits = limits.filter(isFairQueue);
  if (queueLimits.length === 0) return null;
  return (
    <Card id="queues" title="Fair queue" scope="node">
      {store.nodes > 1 && (
        <p class="footnote">Each process in the fleet has its own part of the seats.</p>
      )}
      {queueLimits.flatMap((limit) => {
        const opened = queues.filter((queue) => queue.limit === limit.name);
        if (opened.length > 0)
          return opened.map((queue) => (
            <Queue key={`${limit.name}\n${queue.upstream}`} limit={limit} queue={queue} />
          ));
        return (
          <p key={limit.name} class="empty">
            No request has come to {limit.name} yet.
          </p>
        );
      })}
    </Card>
  );
}

function Queue({ limit, queue }: { limit: LimitStatus; queue: QueueStatus }): VNode {
  const { history } = useNode();
  const counter =
    (field: 'waited' | 'waitedMs' | 'turnedAway'): Counter =>
    ({ status }) =>
      status.queues.find(
        (each) => each.limit === queue.limit && each.upstream === queue.upstream,
      )?.[field];
  return (
    <div class="queue">
      <h3>
        {limit.name}
        {limit.shadow && <ShadowTag />} <span class="muted">{queue.upstream}</span>
      </h3>
      <dl class="figures">
        <Figure
          label="Seats taken"
          value={`${exact(queue.seatsTaken)} of ${exact(queue.seats)}`}
          note={PHASES[queue.phase]}
        />
        <Figure
          label={limit.shadow ? 'Would be waiting' : 'Waiting'}
          value={exact(queue.waiting)}
          note={`for at most ${milliseconds(queue.maxWaitMs)}`}
        />
        <Figure
          label="Mean wait"
          value={milliseconds(history.recent(counter('waitedMs'), counter('waited')))}
          note={`then ${milliseconds(queue.latencyMs)} upstream`}
        />
        <Figure
          label={limit.shadow ? 'Would turn away' : 'Turned away'}
          value={perSecond(history.recent(counter('turnedAway')))}
          note={`${total(queue.turnedAway)} since start`}
        />
      </dl>
      <div>
        <p class="footnote">
          {queue.heaviest.length > 0
            ? 'Share of the upstream’s time'
            : 'Nobody has used the upstream lately.'}
        </p>
        <ol class="shares">
          {queue.heaviest.map((each) => (
            <Share key={each.key} limit={limit.name} of={each} />
          ))}
        </ol>
      </div>
    </div>
  );
}

function Share({ limit, of }: { limit: string; of: KeyShare }): VNode {
  const { key, share, weight, seats, waiting } = of;
  return (
    <li class={waiting > 0 ? 'waits' : ''} style={{ '--share': `${share * 100}%` }}>
      <span class="spread">
        <KeyName limit={limit} stored={key} />
        <small>
          weight {weight} · {exact(seats)} seated · {exact(waiting)} waiting
        </small>
      </span>
      <span class="count">{percent(share)}</span>
    </li>
  );
}
