// The requests that an imported policy refuses, because Kong did or may have.

import { closingLimits } from '../deny-rule.ts';
import type { DraftLimit, Refusal } from '../draft.ts';
import { abridged, type Findings } from '../findings.ts';
import { always, type Choices, chain } from '../selection/choices.ts';
import type { Plugin, Route } from './declared.ts';
import type { Gap, RoutePath, RouteTable } from './router.ts';

export const [EVERY_REQUEST, NO_REQUEST] = [always(true), always(false)];

/** Why some requests are refused that Kong may have let in. */
export interface Cause {
  /** For the limit's name. */
  readonly label: string;
  readonly place: string;
  readonly reason: string;
  readonly remedy: string;
}

/** Which of the requests that a route takes are refused. */
type Refused = (routePath: RoutePath) => Choices<boolean>;

/** Gathers what the policy must refuse, and writes one limit of `0/s` for each reason. */
export class DenyRules {
  private readonly byReason = new Map<string, { causes: Cause[]; parts: Refused[] }>();
  private readonly written: DraftLimit[] = [];

  constructor(
    private readonly table: RouteTable,
    private readonly findings: Findings,
  ) {}

  close(refused: Refused, cause: Cause): void {
    const group = this.byReason.get(cause.reason) ?? { causes: [], parts: [] };
    this.byReason.set(cause.reason, group);
    group.causes.push(cause);
    group.parts.push(refused);
  }

  closePath(closed: RoutePath, cause: Cause): void {
    this.close((routePath) => (routePath === closed ? EVERY_REQUEST : NO_REQUEST), cause);
  }

  closeRoutes(isClosed: (route: Route) => boolean, cause: Cause): void {
    this.close(({ route }) => (isClosed(route) ? EVERY_REQUEST : NO_REQUEST), cause);
  }

  /** For requests that the table does not tell apart. */
  closeRequests(requests: Choices<boolean>, cause: Cause, isLossless = false): void {
    const limits = closingLimits({ ...cause, requests, isLossless }, this.findings);
    if (limits.length === 0 && !isLossless) this.findings.lose(cause.place, cause.reason);
    this.written.push(...limits);
  }

  closeGap({ route, requests, problem }: Gap): void {
    const { place } = route.entity;
    const remedy = 'add an entry to routes for them, and the limits and access rules that they had';
    const reason = problem
      ? `the route ${route.name} ${problem}, and is left out with all that it may have taken`
      : `Kong gave ${route.name} paths that go on within a segment, which stripPrefix cannot take`;
    if (!problem) this.findings.note(place, `${reason}, so the policy refuses those`);
    this.closeRequests(requests, { label: route.name, place, reason, remedy }, !problem);
  }

  /** Refuses the very requests that a plugin did. It gives false if there are none. */
  carryOver({ name, entity: { place } }: Plugin, refused: Refused, refusal: Refusal): boolean {
    const requests = this.requestsOf([refused]);
    const denyRule = { label: name, place, reason: `${name} refused these`, isLossless: true };
    const limits = closingLimits({ ...denyRule, requests }, this.findings);
    this.written.push(...limits.map((limit) => ({ ...limit, refusal })));
    return limits.length > 0;
  }

  /** Call it once, when everything has been closed. */
  limits(): DraftLimit[] {
    for (const { causes, parts } of this.byReason.values()) {
      const [place = '', ...more] = new Set(causes.map((cause) => cause.place));
      const cause = causes[0] as Cause;
      const also = more.length > 0 ? ` (also at ${abridged(more, 3)})` : '';
      this.closeRequests(this.requestsOf(parts), { ...cause, place, reason: cause.reason + also });
    }
    return this.written;
  }

  private requestsOf(parts: readonly Refused[]): Choices<boolean> {
    return chain(this.table, (routePath) =>
      parts
        .map((refused) => (routePath ? refused(routePath) : NO_REQUEST))
        .filter((requests) => requests !== NO_REQUEST)
        .reduce((all, next) => chain(all, (is) => (is ? EVERY_REQUEST : next)), NO_REQUEST),
    );
  }
}
