// The admission rules, written the slow and obvious way: BigInt fractions over the whole history,
// and waits found by search. It shares no arithmetic with the source.

const DAY = 86_400_000_000n;
const min = (a, b) => (a - b < 0n ? a : b);
const max = (a, b) => a + b - min(a, b);
const sum = (entries) => entries.reduce((total, { cost }) => total + cost, 0n);

/** Times are epoch microseconds. Balances are numerators over the period. */
export class ExactModel {
  constructor({ algorithm, count, period, capacity, queue, startsEmpty }) {
    Object.assign(this, { algorithm: algorithm.name, startsEmpty });
    [this.n, this.W, this.capacity, this.queue] = [count, period, capacity, queue].map(BigInt);
    this.reset();
  }

  reset() {
    this.history = [];
    this.bucket = undefined;
  }

  balance(t) {
    const { n, W, history } = this;
    const inWindow = (index) => sum(history.filter(({ at }) => at / W === index));
    switch (this.algorithm) {
      case 'fixed-window':
        return (n - inWindow(t / W)) * W;
      case 'sliding-log':
        return (n - sum(history.filter(({ at }) => at > t - W))) * W;
      case 'sliding-window':
        return (n - inWindow(t / W)) * W - inWindow(t / W - 1n) * (W - (t % W));
      default:
        return min(this.capacity * W, this.bucket.balance + (t - this.bucket.at) * n);
    }
  }

  /** Any call but a peek creates the bucket, and keeps one that starts empty for another day. */
  visit(t) {
    const { bucket, capacity, W } = this;
    const forgotten = bucket && t - DAY >= bucket.at && this.balance(t - DAY) === capacity * W;
    if (!bucket || forgotten)
      this.bucket = { at: t, balance: this.startsEmpty ? 0n : capacity * W };
    if (this.algorithm.endsWith('bucket')) this.bucket = { at: t, balance: this.balance(t) };
  }

  charge(t, cost) {
    this.history.push({ at: t, cost });
    this.bucket.balance -= cost * this.W;
  }

  refund(t, amount, chargedAt = t) {
    const { W } = this;
    this.bucket.balance = min(this.capacity * W, this.bucket.balance + amount * W);
    let left = amount;
    for (const entry of this.history.toReversed()) {
      const eligible =
        this.algorithm === 'sliding-log' ? entry.at <= chargedAt : entry.at / W === chargedAt / W;
      const taken = eligible ? min(left, entry.cost) : 0n;
      entry.cost -= taken;
      left -= taken;
    }
  }

  fits(t, cost) {
    return this.balance(t) >= (cost - this.queue) * this.W;
  }

  /** The least whole milliseconds until the balance reaches `tokens`. */
  msUntil(t, tokens) {
    const reached = (ms) => this.balance(t + ms * 1000n) >= tokens * this.W;
    let [tooSoon, enough] = [-1n, 0n];
    while (!reached(enough)) [tooSoon, enough] = [enough, enough * 2n + 1n];
    while (enough - tooSoon > 1n) {
      const middle = (tooSoon + enough) / 2n;
      if (reached(middle)) enough = middle;
      else tooSoon = middle;
    }
    return Number(enough);
  }

  /** The figures of a request, after charging it if `charged`. */
  figures(t, cost, charged) {
    const allowed = this.fits(t, cost);
    const neverFits = cost > this.capacity + this.queue;
    const retryAfterMs = neverFits ? Infinity : this.msUntil(t, cost - this.queue);
    const delayMs = charged ? this.msUntilUncapped(t, cost) : 0;
    if (charged) this.charge(t, cost);
    return {
      allowed,
      capacity: Number(this.capacity),
      remaining: Number(max(0n, this.balance(t)) / this.W),
      retryAfterMs,
      resetMs: this.msUntil(t, this.capacity),
      delayMs,
    };
  }

  msUntilUncapped(t, cost) {
    const missing = max(0n, cost * this.W - this.balance(t));
    return Number((missing + this.n * 1000n - 1n) / (this.n * 1000n));
  }

  consume(t, cost) {
    this.visit(t);
    return this.figures(t, cost, this.fits(t, cost));
  }
}
