// A slow and plain account of one tenant's billing. It shares no code with the product.

const [MINUTE, HOUR] = [60_000, 3_600_000];

function wallClockIn(timeZone) {
  const format = new Intl.DateTimeFormat('sv-SE', {
    timeZone,
    dateStyle: 'short',
    timeStyle: 'medium',
  });
  return (time) => Date.parse(`${format.format(time).replace(' ', 'T')}Z`) + (time % 1000);
}

/** The first instant at which the zone's clocks show this. A skipped time is read on the clock from before the change. */
function whenClocksShow(wallClock, wanted) {
  for (let offset = 14 * HOUR; offset >= -12 * HOUR; offset -= 15 * MINUTE)
    if (wallClock(wanted - offset) === wanted) return wanted - offset;
  const dayBefore = wanted - 24 * HOUR;
  return wanted - (wallClock(dayBefore) - dayBefore);
}

/** Every start of a period in these years. Without an anchor they are the calendar's. */
export function boundariesOf(anchor, { timeZone, months }, [firstYear, lastYear]) {
  const wallClock = wallClockIn(timeZone);
  const local = new Date(anchor === undefined ? 0 : wallClock(anchor));
  const boundaries = [];
  for (let year = firstYear; year <= lastYear; year++) {
    for (let month = 0; month < 12; month++) {
      const since = (year - local.getUTCFullYear()) * 12 + month - local.getUTCMonth();
      if (since % months !== 0) continue;
      let date = local.getUTCDate();
      while (new Date(Date.UTC(year, month, date)).getUTCMonth() !== month) date--;
      const wanted = Date.UTC(year, month, date) + (local.getTime() % (24 * HOUR));
      boundaries.push(
        since === 0 && anchor !== undefined ? anchor : whenClocksShow(wallClock, wanted),
      );
    }
  }
  return boundaries;
}

export class TenantModel {
  plan = undefined;
  next = undefined;
  granted = 0;
  /** Each has its time, and what it took from the count, as overage and in credits. */
  requests = [];

  constructor(plans, calendar, years) {
    Object.assign(this, { plans, calendar, years });
    this.boundaries = boundariesOf(undefined, calendar, years);
  }

  /** Boundaries that have passed stay, unless nothing was ever used. */
  moveAnchor(anchor, now) {
    if (anchor === this.anchor) return;
    const fresh = boundariesOf(anchor, this.calendar, this.years);
    const past = this.requests.length > 0 ? this.boundaries : fresh;
    this.boundaries = [
      ...past.filter((time) => time <= now),
      ...fresh.filter((time) => time > now),
    ];
    this.anchor = anchor;
  }

  periodAt(now) {
    return [
      this.boundaries.findLast((time) => time <= now),
      this.boundaries.find((time) => time > now),
    ];
  }

  totalIn([from, to], field) {
    return this.requests.reduce(
      (sum, each) => sum + (each.at >= from && each.at < to ? each[field] : 0),
      0,
    );
  }

  get balance() {
    return this.granted - this.totalIn([0, Number.POSITIVE_INFINITY], 'credits');
  }

  termsAt(now) {
    if (this.next?.at <= now) [this.plan, this.next] = [this.next.plan, undefined];
    return this.plans[this.plan ?? 'none'];
  }

  remainingAt(now) {
    return Math.max(0, this.termsAt(now).count - this.totalIn(this.periodAt(now), 'count'));
  }

  /** Gives the request, or the reason for its refusal. */
  admit(cost, now) {
    const { count, overage } = this.termsAt(now);
    const request = { at: now, count: 0, overage: 0, credits: 0 };
    const beyond = cost - Math.min(cost, this.remainingAt(now));
    const room =
      overage === 'credits' ? this.balance : overage - this.totalIn(this.periodAt(now), 'overage');
    this.requests.push(request);
    if (beyond > 0 && beyond > room) {
      if (overage === 'credits') return 'out-of-credits';
      return cost > count + overage ? 'never-fits' : 'rate-limited';
    }
    this.settle(request, cost);
    return request;
  }

  /** Makes `cost` what a request came to, at the moment when it was admitted. */
  settle(request, cost) {
    const { overage } = this.termsAt(request.at);
    const source = overage === 'credits' ? 'credits' : 'overage';
    const change = cost - request.count - request[source];
    const room = overage === 0 ? change : this.remainingAt(request.at);
    const beyond = change > 0 ? Math.max(0, change - room) : -Math.min(-change, request[source]);
    request[source] += beyond;
    request.count += change - beyond;
  }
}
