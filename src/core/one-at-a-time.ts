/** Runs async jobs one after another, in the order in which they were given. */
export class OneAtATime {
  private last: Promise<unknown> = Promise.resolve();

  /** Starts `job` once all earlier jobs have ended. Its failure goes to this caller alone. */
  run<Result>(job: () => Result | PromiseLike<Result>): Promise<Result> {
    const result = this.last.then(job);
    this.last = result.catch(() => {});
    return result;
  }
}
