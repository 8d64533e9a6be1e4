import type { VNode } from 'preact';
import { KeyName, Name } from '../parts/names.tsx';
import type { Ban } from '../record-types.ts';

export function BannedCaller({ ban: { ip, consumer, tenant, limit, key } }: { ban: Ban }): VNode {
  if (key !== undefined) return <KeyName limit={limit} stored={key} />;
  const kind = ip ? 'address' : consumer ? 'consumer' : 'tenant';
  return (
    <span>
      <Name text={ip ?? consumer ?? tenant ?? ''} /> <small>({kind})</small>
    </span>
  );
}
