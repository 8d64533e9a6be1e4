// The parts of a node that the outage and repair code work with. FleetNode provides them.

import type { Backend } from './backend.ts';
import type { Census } from './census.ts';
import type { LastSeen } from './decide/last-seen.ts';
import type { Health } from './outage/health.ts';

export interface FleetContext {
  readonly backend: Backend;
  readonly census: Census;
  readonly health: Health;
  readonly seen: LastSeen;
}
