import type { VNode } from 'preact';
import { api } from '../api.ts';
import { counted } from '../format.ts';
import { useAnswer } from '../hooks/use-answer.ts';
import { linkTo } from '../hooks/use-route.ts';

export function UndeliveredNotice(): VNode | null {
  const { value } = useAnswer(() => api.deliveries(1), 'undelivered', { ignoresPause: true });
  if (!value?.total) return null;
  return (
    <p id="undelivered" class="banner" data-tone="warn" role="status">
      {counted(value.total, 'event')} could not be delivered to a webhook so far.{' '}
      <a href={linkTo('webhooks')}>See why</a>
    </p>
  );
}
