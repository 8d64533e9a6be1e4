import type { Status } from '../api/node-answers.ts';

export type * from '../api/node-answers.ts';

export type Outcomes = Status['requests'];
export type StoreStatus = Status['store'];
export type Role = Status['role'];
export type Scope = 'fleet' | 'node';

export interface KeyQuery {
  readonly key: string;
  readonly limit?: string | undefined;
  readonly plan?: string | undefined;
}
