import type { VNode } from 'preact';
import { CustomerLink, KeyName } from '../parts/names.tsx';
import type { Ban } from '../record-types.ts';

export function BannedCaller({ ban }: { ban: Ban }): VNode {
  if (ban.key !== undefined) return <KeyName limit={ban.limit} stored={ban.key} />;
  const kind = ban.consumer === undefined ? 'tenant' : 'consumer';
  return (
    <span>
      {ban.ip ?? <CustomerLink kind={kind} name={ban[kind] ?? ''} />}{' '}
      <small>({ban.ip ? 'address' : kind})</small>
    </span>
  );
}
