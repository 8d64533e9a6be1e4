import type { Status } from './api-types.ts';

export const plansOf = ({ limits }: Status): string[] => [
  ...new Set(limits.flatMap(({ plans }) => plans)),
];
