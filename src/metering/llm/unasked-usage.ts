import { MAX_EVENT_LENGTH } from '../response-reader.ts';

const EVENT_END = /\r\n\r\n|\n\n|\r\r/g;
// Within a JSON string these quotes would be escaped, so only a real field matches.
const NO_USAGE = /, ?"usage": ?null(?=[,}])|"usage": ?null, ?/;
const ONLY_USAGE = /^(?=.*"choices": ?\[\s*\])(?=.*"usage": ?\{)/s;

/** Takes out of a stream what `include_usage` puts in, for a caller who did not ask for that. */
export class UnaskedUsageFilter {
  /** The start of an event whose end has not come. Its text has one character for each byte. */
  private held = '';
  private tail = '';

  /** Gives the events that are now whole. */
  push(text: string, isLast: boolean): string {
    // Only the new text is searched, with the end of the old in case a blank line is split.
    const fresh = this.tail + text;
    let [passed, start] = ['', this.tail.length];
    for (const { index, 0: end } of fresh.matchAll(EVENT_END)) {
      passed += filtered(this.held + fresh.slice(start, index + end.length));
      [this.held, start] = ['', index + end.length];
    }
    this.tail = (this.held === '' ? fresh.slice(start) : fresh).slice(-3);
    this.held += fresh.slice(start);
    if (!isLast && this.held.length < MAX_EVENT_LENGTH) return passed;
    passed += filtered(this.held);
    [this.held, this.tail] = ['', ''];
    return passed;
  }
}

function filtered(event: string): string {
  return ONLY_USAGE.test(event) ? '' : event.replace(NO_USAGE, '');
}
