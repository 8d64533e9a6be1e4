import { performance } from 'node:perf_hooks';
import { RoundRobin } from '../core/round-robin.ts';

// However many connections wait to be accepted, heavy work gets a slice this often.
const LONGEST_PAUSE_MS = 10;

/** Lets long work for one caller be done in steps. */
export interface Turns {
  /** Runs a small step, now or when there is time for it. */
  inTurn<Value>(step: () => Value): Value | Promise<Value>;
}

/** Each item is a step. */
export async function mapInTurns<Item, Value>(
  items: readonly Item[],
  map: (item: Item) => Value,
  turns: Turns,
): Promise<Value[]> {
  const values: Value[] = [];
  for (const item of items) values.push(await turns.inTurn(() => map(item)));
  return values;
}

/**
 * Shares the CPU among clients whose requests take real work, such as a large head or a body to
 * scan. All such work together gets one short slice in each turn of the event loop, and ordinary
 * requests are served in between.
 */
export class TimeSlices {
  private readonly waiting = new RoundRobin<() => void>();
  /** Undefined until some work begins this turn's slice. */
  private sliceEnd: number | undefined = undefined;
  private heavyWaiting = 0;
  private hasAccepted = false;

  constructor(private readonly sliceMs = 1) {}

  /**
   * Node accepts one connection in each turn, so long turns would leave a crowd of them waiting.
   * After a turn in which one came, heavy work therefore pauses to let the next one in.
   */
  noteAccept(): void {
    this.hasAccepted = true;
  }

  /** Whether heavy work is waiting for its turn. */
  get isContended(): boolean {
    return this.heavyWaiting > 0;
  }

  /** Whether one more small step of work may run now. */
  hasTime(): boolean {
    if (this.sliceEnd === undefined) this.beginSlice();
    return this.waiting.isEmpty && performance.now() < (this.sliceEnd as number);
  }

  /** After `hasTime` has said no, runs a step in its client's turn. Gives a function that cancels it. */
  later(client: string, step: () => void, isHeavy = true): () => void {
    let isWaiting = true;
    const stopWaiting = (): void => {
      isWaiting = false;
      if (isHeavy) this.heavyWaiting--;
    };
    const leave = this.waiting.add(client, () => {
      stopWaiting();
      step();
    });
    if (isHeavy) this.heavyWaiting++;
    return () => {
      if (!isWaiting) return;
      stopWaiting();
      leave();
    };
  }

  /** Runs a step now if there is time, and otherwise gives a promise of it. */
  run<Value>(client: string, step: () => Value): Value | Promise<Value> {
    if (this.hasTime()) return step();
    return new Promise((resolve, reject) =>
      this.later(client, () => {
        try {
          resolve(step());
        } catch (error) {
          reject(error);
        }
      }),
    );
  }

  private beginSlice(): void {
    this.sliceEnd = performance.now() + this.sliceMs;
    setImmediate(() => this.nextTurn());
  }

  private nextTurn(): void {
    const pausedMs = performance.now() - (this.sliceEnd as number);
    const pauses = this.hasAccepted && pausedMs < LONGEST_PAUSE_MS && !this.waiting.isEmpty;
    this.hasAccepted = false;
    if (pauses) {
      setImmediate(() => this.nextTurn());
      return;
    }
    this.sliceEnd = undefined;
    if (this.waiting.isEmpty) return;
    this.beginSlice();
    do {
      const step = this.waiting.next() as () => void;
      step();
    } while (!this.waiting.isEmpty && performance.now() < (this.sliceEnd ?? 0));
  }
}
