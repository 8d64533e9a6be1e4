import type { VNode } from 'preact';
import { dayAndTime } from '../format.ts';
import { Tag } from '../parts/labels.tsx';
import type { Ban, Customer } from '../record-types.ts';

/** Says until when a customer is banned: itself, through its tenant, and by each limit. */
export function BanTags({ customer: { kind, bans = [] } }: { customer: Customer }): VNode {
  const wordsFor = (ban: Ban): string => {
    if (ban.limit) return `banned by ${ban.limit}`;
    return ban[kind] ? 'banned' : 'tenant banned';
  };
  // The longest of each sort comes first, and the rest add nothing to it.
  const longest = bans.filter(
    (ban) => bans.find((each) => wordsFor(each) === wordsFor(ban)) === ban,
  );
  return (
    <>
      {longest.map((ban) => (
        <Tag key={ban.id} tone="bad">
          {wordsFor(ban)} until {dayAndTime(ban.until)}
        </Tag>
      ))}
    </>
  );
}
