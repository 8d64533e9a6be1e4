import { createParser, type EventSourceParser } from 'eventsource-parser';
import { JsonError, JsonScanner } from './json-scanner.ts';
import { ReportedUsage, USAGE_PLACES, valueAt } from './llm/usage.ts';

// The last event of OpenAI's responses repeats the whole answer, images and all.
export const MAX_EVENT_LENGTH = 2 ** 24;
const LONGEST_FIGURE = 40;
const MOST_ITERATIONS = 1000;

/** Finds the usage, and any other wanted fields, in a response as it passes. It keeps none of the rest. */
export class ResponseReader {
  readonly usage = new ReportedUsage();
  /** The latest value of each wanted field, by its dotted name. */
  readonly fields = new Map<string, unknown>();
  private readonly decoder = new TextDecoder();
  private readonly paths: [name: string, path: string[]][];
  private events: EventSourceParser | undefined = undefined;
  private json: JsonScanner | undefined = undefined;
  private isBegun = false;

  constructor(
    names: readonly string[],
    /** Whether it is called a stream of events. */
    public isStream: boolean,
  ) {
    this.paths = names.map((name) => [name, name.split('.')]);
  }

  push(bytes: Uint8Array): void {
    const text = this.decoder.decode(bytes, { stream: true });
    if (!this.isBegun && text.trim() !== '') this.begin(text);
    try {
      this.events?.feed(text);
      this.json?.push(text);
    } catch (error) {
      if (!(error instanceof JsonError)) throw error;
      this.json = undefined;
    }
  }

  /** The response has ended as it should. */
  end(): void {
    // Some servers leave out the last blank line.
    this.events?.feed('\n\n');
    this.usage.end();
  }

  /** Servers that imitate an API often get its Content-Type wrong. */
  private begin(text: string): void {
    this.isBegun = true;
    this.isStream = /^\s*[:deir]/.test(text) || (this.isStream && !/^\s*[{[]/.test(text));
    if (this.isStream) this.events = this.eventParser();
    else this.json = this.jsonScanner();
  }

  private eventParser(): EventSourceParser {
    return createParser({
      maxBufferSize: MAX_EVENT_LENGTH,
      onEvent: ({ data }) => this.readEvent(data),
      onError: ({ type }) => {
        if (type === 'max-buffer-size-exceeded') this.events = this.eventParser();
      },
    });
  }

  private readEvent(data: string): void {
    if (!data.trimStart().startsWith('{')) return;
    let event: Record<string, unknown>;
    try {
      event = JSON.parse(data);
    } catch {
      // A call whose usage is never found is counted at its end.
      return;
    }
    this.usage.noteEvent(event);
    for (const [name, path] of this.paths)
      this.fields.set(name, valueAt(event, path) ?? this.fields.get(name));
  }

  /** Without a name, a new step begins. */
  private noteStep(name: string | undefined, text: string | undefined): void {
    const { iterations } = this.usage;
    if (iterations.length >= MOST_ITERATIONS) return;
    if (name === undefined) iterations.push({});
    else Object.assign(iterations.at(-1) ?? {}, { [name]: text });
  }

  private jsonScanner(): JsonScanner {
    const depth = Math.max(3, ...this.paths.map(([, path]) => path.length));
    const isUsage = (path: readonly string[]): boolean =>
      USAGE_PLACES.includes(path.slice(0, -1).join('.'));
    const isStep = (path: readonly string[]): boolean =>
      path[0] === 'usage' && path[1] === 'iterations' && path.length <= 3;
    const isField = (path: readonly string[]): boolean =>
      this.paths.some(([name]) => name === path.join('.'));
    const mayBeWanted = (path: readonly string[]): boolean =>
      path.length <= depth &&
      (USAGE_PLACES.some((place) => place.startsWith(path[0] ?? '')) ||
        this.paths.some(([, [first]]) => first === path[0]));
    return new JsonScanner({
      wants: (path) =>
        mayBeWanted(path) && (isUsage(path) || isStep(path) || isField(path)) ? LONGEST_FIGURE : 0,
      value: (path, text) => {
        if (isStep(path)) this.noteStep(path[2], text);
        else if (isUsage(path)) this.usage.note(path.at(-1) as string, text);
        if (isField(path)) this.fields.set(path.join('.'), text);
      },
    });
  }
}
