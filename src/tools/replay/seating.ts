// The gateway's own seats and fair queues, on a log's clock.

import type { Admission } from '../../admission/admission.ts';
import type { FrontState } from '../../admission/front.ts';
import { Seat, type SeatRequest } from '../../admission/seat.ts';
import { type SeatPool, SeatPools } from '../../admission/seat-pool.ts';
import type { LogClock } from './log-clock.ts';

export const poolsOn = (clock: LogClock, store: FrontState['store']): SeatPools =>
  new SeatPools({
    store,
    clock,
    observer: { queueOpened: (pool) => clock.queues.push((pool as SeatPool).queue) },
  });

export class Seating {
  private readonly pools: SeatPools;

  constructor(
    store: FrontState['store'],
    private readonly clock: LogClock,
    private readonly maxWaiting: number,
  ) {
    this.pools = poolsOn(clock, store);
  }

  /**
   * As `Admitter.seat`, without promises. `onAnswer` hears of each seat once it is given or refused,
   * which for a shadow may be after its request is over. `proceed` is called when the request goes
   * on or is refused.
   */
  seat(
    admission: Admission,
    requests: readonly SeatRequest[],
    onAnswer: (seat: Seat) => void,
    proceed: (waitedMs: number) => void,
  ): void {
    const { pools, clock, maxWaiting } = this;
    const seats = requests.map(
      (request) => new Seat(request, pools.get(request.limit.name, request.upstream), maxWaiting),
    );
    admission.seats = seats;
    const awaited = seats.find(({ turn }) => turn);
    const conclude = (): void => {
      admission.concludeSeats(seats);
      proceed(awaited?.waitedMs ?? 0);
    };
    for (const seat of seats) {
      if (seat.ticket.state !== 'waiting') onAnswer(seat);
      seat.onWaitOver = () => {
        onAnswer(seat);
        // The queue is in the middle of a step, and a refusal would call it again.
        if (seat === awaited) clock.after(0, conclude);
      };
    }
    if (awaited === undefined) conclude();
  }
}
