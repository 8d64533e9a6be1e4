import { MAX_EVENT_LENGTH } from '../answer/events.ts';

const EVENT_END = /\r\n\r\n|\n\n|\r\r/g;
// Within a JSON string these quotes would be escaped, so only a real field matches.
const NO_USAGE = /, ?"usage": ?(null|\{("\w+": ?0,? ?)+\})(?=[,}])|"usage": ?null, ?/;
const ONLY_USAGE = /^(?=.*"choices": ?\[\s*\])(?=.*"usage": ?\{)/s;
const FINISHED = /"finish_reason": ?"/;
const TIMINGS = /"timings": ?\{[^{}]*\}/;

/** Takes out of a stream what `include_usage` puts in, for a caller who did not ask for that. */
export class UnaskedUsageFilter {
  /** The start of an event whose end has not come. Its text has one character for each byte. */
  private held = '';
  private tail = '';
  /** llama.cpp puts its timings in whichever event is last, so an answer's last event waits for the next. */
  private finishing = '';

  /** Gives the events that are now whole. */
  push(text: string, isLast: boolean): string {
    // Only the new text is searched, with the end of the old in case a blank line is split.
    const fresh = this.tail + text;
    let [passed, start] = ['', this.tail.length];
    for (const { index, 0: end } of fresh.matchAll(EVENT_END)) {
      passed += this.filtered(this.held + fresh.slice(start, index + end.length));
      [this.held, start] = ['', index + end.length];
    }
    this.tail = (this.held === '' ? fresh.slice(start) : fresh).slice(-3);
    this.held += fresh.slice(start);
    if (!isLast && this.held.length < MAX_EVENT_LENGTH) return passed;
    passed += this.filtered(this.held) + this.finishing;
    [this.held, this.tail, this.finishing] = ['', '', ''];
    return passed;
  }

  private filtered(event: string): string {
    const earlier = this.finishing;
    this.finishing = '';
    if (ONLY_USAGE.test(event)) {
      const [timings] = TIMINGS.exec(event) ?? [];
      return timings ? earlier.replace(/\}(?=\s*$)/, () => `,${timings}}`) : earlier;
    }
    const shown = event.replace(NO_USAGE, '');
    if (!FINISHED.test(shown)) return earlier + shown;
    this.finishing = shown;
    return earlier;
  }
}
