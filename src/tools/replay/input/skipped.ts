import { SetupError } from '../../../core/setup-error.ts';
import { shortened } from '../report/safe-text.ts';
import { NO_CLIENT, NO_COST, NO_TIME, NOT_AN_ADDRESS, NOT_IN_FORMAT } from './entry.ts';
import type { Line } from './text.ts';

const MAX_EXAMPLES = 5;

const REMEDIES: Record<string, string> = {
  [NO_TIME]:
    'Name the field that has the date and time with --time. In a spreadsheet, format it as yyyy-mm-dd hh:mm:ss.',
  [NO_COST]: 'Name a field of whole numbers with --cost.',
  [NO_CLIENT]: 'Name the field that has the client with --key or --field address=NAME.',
  [NOT_AN_ADDRESS]:
    'Describe the lines with --format. If clients are logged by name, add --key remote_addr.',
  [NOT_IN_FORMAT]: 'Describe the lines with --format, or give each format in a file of its own.',
};

export class SkippedLine {
  /** It may hold a secret, so it is private, which keeps it out of JSON. */
  readonly #text: string;

  constructor(
    readonly file: string,
    readonly line: number,
    readonly reason: string,
    text: string,
  ) {
    this.#text = shortened(text.trim(), 100);
  }

  /** For the operator's own terminal, and for nothing that is made to be shared. */
  quoted(): string {
    return `${this.file}:${this.line}: ${this.reason}: ${this.#text}`;
  }
}

/** Lines that were left out for one cause, and the first few of them. */
export class Skipped {
  count = 0;
  readonly examples: SkippedLine[] = [];

  add(file: string, { number, text }: Line, reason: string): void {
    if (this.count++ < MAX_EXAMPLES)
      this.examples.push(new SkippedLine(file, number, reason, text));
  }

  /** For when they are so many that a report on the rest would mislead. */
  failure(headline: string): SetupError {
    const remedies = new Set(this.examples.flatMap(({ reason }) => REMEDIES[reason] ?? []));
    return new SetupError([headline, ...this.examples.map((each) => each.quoted()), ...remedies]);
  }
}

export const skippedIn = ({ unreadable, late }: Record<'unreadable' | 'late', Skipped>): number =>
  unreadable.count + late.count;
