// One process's place in a line. It joins when it is refused or sees others waiting, asks the store
// only while it is first, and goes to the back once it has been served.

import { randomUUID } from 'node:crypto';
import type { Decision } from '../../../core/decision.ts';
import { hasSlots } from '../../../core/limit.ts';
import type { Account } from '../../../core/store.ts';
import type { Attempt, Place } from '../../../core/turns.ts';
import type { LineStep } from './shared-lines.ts';

/** A newcomer counts as served this long ago, which puts it ahead of a backlog that is moving. */
const HEAD_START_MS = 1000;
/** After so long with room for everyone, it is the line that holds them up, and not the limit. */
const LONGEST_TURN_MS = 10;
/** A slot that is freed before its holder has heard of the line wakes nobody. */
const FIRST_RETRY_MS = 25;
const LONGEST_ABSENCE_MS = 3_600_000;

/** Times are on `performance.now()`, but for `at`, which is the backend's. */
export interface KnownLine {
  readonly at: number;
  readonly places: readonly string[];
  /** When the first loses its place, unless there is more news. */
  readonly until: number;
  /** When this node was last admitted from it. */
  servedAt: number | undefined;
}

export interface PlaceHost {
  readonly isListening: boolean;
  /** Undefined if the last news of it has run out. */
  latest(line: string): KnownLine | undefined;
  /** Resolves once `latest` has the outcome. It never rejects. */
  step(line: string, step: LineStep): Promise<void>;
  enter(place: FleetPlace): void;
  exit(place: FleetPlace): void;
}

export class FleetPlace implements Place {
  readonly id = randomUUID().slice(-12);
  /** The rank with which it stands in line, if it does. */
  private rank: number | undefined = undefined;
  /** When it was first admitted since it last took its stand. */
  private turnBeganAt: number | undefined = undefined;
  private mustPass = false;

  constructor(
    private readonly host: PlaceHost,
    readonly line: string,
    /** The lines whose wakes it heeds: its own, and that of each of its accounts alone. */
    readonly heeds: readonly string[],
    readonly accounts: readonly Account[],
    readonly onWake: () => void,
  ) {}

  async tryTurn(rank: number, attempt: Attempt): Promise<number> {
    this.host.enter(this);
    // Without news nobody could be told that its turn had come, so each process tries by itself.
    if (!this.host.isListening) return (await attempt())?.retryAfterMs ?? 0;
    if (this.host.latest(this.line)?.places.length === 0) this.forgetStand();
    if (this.mustStand(rank)) await this.stand(rank, 0);
    const behindMs = this.behindMs();
    if (behindMs > 0) return behindMs;

    const askedAt = performance.now();
    const decision = await attempt();
    if (decision === undefined) return 0;
    if (decision.allowed) {
      this.served(decision);
      return 0;
    }
    const isNew = this.rank === undefined && this.accounts.some(({ limit }) => hasSlots(limit));
    const waitMs = Math.min(decision.retryAfterMs, isNew ? FIRST_RETRY_MS : LONGEST_ABSENCE_MS);
    // The next try takes as long to arrive as this one did. It is worth risking an early one, unless that is charged.
    const mustBeSure = this.accounts.some(({ limit }) => limit.countsRefused);
    const retryAt = (mustBeSure ? performance.now() + 1 : askedAt) + waitMs;
    await this.stand(rank, waitMs);
    return this.behindMs() || Math.max(1, retryAt - performance.now());
  }

  leave(): void {
    this.host.exit(this);
    if (this.rank !== undefined) this.host.step(this.line, { verb: 'leave', place: this.id });
    this.forgetStand();
  }

  private forgetStand(): void {
    this.rank = this.turnBeganAt = undefined;
    this.mustPass = false;
  }

  private mustStand(rank: number): boolean {
    const places = this.host.latest(this.line)?.places ?? [];
    if (this.rank === undefined) return places.length > 0;
    return this.mustPass || rank !== this.rank || !places.includes(this.id);
  }

  /** 0 if nobody is ahead, and otherwise the time until the first may be taken for dead. */
  private behindMs(): number {
    const known = this.host.latest(this.line);
    if (known === undefined || (known.places[0] ?? this.id) === this.id) return 0;
    return Math.max(1, Math.ceil(known.until - performance.now()));
  }

  private served({ remaining }: Decision): void {
    const known = this.host.latest(this.line);
    if (known === undefined || this.rank === undefined) return;
    const now = performance.now();
    const others = known.places.length - 1;
    known.servedAt = now;
    this.turnBeganAt ??= now;
    this.mustPass = remaining <= others && others > 0;
    if (remaining <= others || now < this.turnBeganAt + LONGEST_TURN_MS) return;
    this.host.step(this.line, { verb: 'clear', place: this.id });
    this.forgetStand();
  }

  private stand(rank: number, backInMs: number): Promise<void> {
    const servedAt = this.host.latest(this.line)?.servedAt ?? Number.NEGATIVE_INFINITY;
    const keepsStanding = this.rank !== undefined && this.turnBeganAt === undefined;
    const agoMs = this.rank === undefined ? performance.now() - servedAt : 0;
    const servedAgoMs = keepsStanding ? undefined : Math.floor(Math.min(agoMs, HEAD_START_MS));
    this.rank = rank;
    this.turnBeganAt = undefined;
    this.mustPass = false;
    const place = this.id;
    return this.host.step(this.line, { verb: 'stand', place, rank, servedAgoMs, backInMs });
  }
}
