const MOST_SHOWN = 50;

/** A mistake of the operator's. Its message says all there is to say, so no stack is shown. */
export class SetupError extends Error {
  override readonly name = 'SetupError';
  readonly problems: readonly string[];

  constructor(problems: readonly string[]) {
    const shown = problems.slice(0, MOST_SHOWN);
    if (problems.length > MOST_SHOWN) shown.push(`and ${problems.length - MOST_SHOWN} more`);
    super(shown.join('\n'));
    this.problems = shown;
  }
}
