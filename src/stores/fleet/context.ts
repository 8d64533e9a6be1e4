import type { Backend } from './backend.ts';
import type { Census } from './census.ts';
import type { Health } from './health.ts';
import type { LastSeen } from './last-seen.ts';
import type { SendBehind } from './operation.ts';

/** What every part of the fleet layer works with. */
export interface FleetContext {
  readonly backend: Backend;
  readonly census: Census;
  readonly health: Health;
  readonly seen: LastSeen;
  readonly send: SendBehind;
}
