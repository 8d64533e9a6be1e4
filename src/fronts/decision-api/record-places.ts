import type { Observer } from '../../core/observer.ts';
import type { Records, SharedRecords } from '../../core/shared-records.ts';
import type { Store } from '../../core/store.ts';
import { sharedRecordsOf } from '../../core/store-roles.ts';
import { MemoryRecords } from '../../stores/memory/memory-records.ts';

/** Where ids and idempotency keys are kept: in Redis, and on this node if there is none or it is away. */
export class RecordPlaces {
  readonly shared: SharedRecords | undefined;
  readonly local: MemoryRecords;

  constructor(store: Store, observer: Observer) {
    this.shared = sharedRecordsOf(store);
    this.local = new MemoryRecords(() =>
      observer.misconfigured?.(
        "the decision API's memory for ids and idempotency keys is full, so the oldest are forgotten early: use Redis",
      ),
    );
  }

  /** Where a record is if it exists, and where a new one belongs. */
  of(name: string): Records {
    return this.shared === undefined || this.local.has(name) ? this.local : this.shared;
  }
}
