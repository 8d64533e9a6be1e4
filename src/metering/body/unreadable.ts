import type { FaultCode } from '../../core/observer.ts';

/** A body that servers may read in different ways, or that we cannot read at all. */
export class UnreadableBody {
  // It is no Error, as every body's reading is stopped with one, and a stack is slow to take.
  constructor(readonly fault: FaultCode = 'BAD_BODY') {}
}

export const OTHER_CHARSET =
  /charset\s*=(?!\s*"?(utf-?8|us-ascii|iso-8859-1|latin-?1)"?\s*(;|$))/im;
