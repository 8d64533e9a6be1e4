// This folder settles a request from the body of its answer. `metered-answer.ts` shows the answer to
// `meter.ts` as it passes, which has this file read it.

import { isEventStreamType } from '../../http/fields.ts';
import { type Json, valueAt } from '../llm/api.ts';
import type { ModelCall } from '../llm/call.ts';
import { ReportedUsage } from '../llm/usage.ts';
import { amazonFrames, type EventParser, jsonLines, serverSentEvents } from './events.ts';
import { jsonParts } from './json-parts.ts';

/** How an answer is divided. */
export type Framing = 'events' | 'lines' | 'frames' | 'whole';

export function framingOf(contentType = ''): Framing {
  if (isEventStreamType(contentType)) return 'events';
  if (/^application\/x-ndjson/i.test(contentType)) return 'lines';
  return /^application\/vnd\.amazon\.eventstream/i.test(contentType) ? 'frames' : 'whole';
}

const STREAM_PARSERS = { events: serverSentEvents, lines: jsonLines, frames: amazonFrames };

/** Finds the usage, and any other wanted fields, in an answer as it passes. It keeps none of the rest. */
export class AnswerReader {
  readonly usage: ReportedUsage;
  /** The latest value of each wanted field, by its dotted name. */
  readonly fields = new Map<string, unknown>();
  private readonly paths: [name: string, path: string[]][];
  private parser: EventParser | undefined = undefined;

  constructor(
    { apis, answers }: Pick<ModelCall, 'apis' | 'answers'>,
    names: readonly string[],
    /** As its Content-Type says, until its first bytes show otherwise. */
    public framing: Framing,
  ) {
    this.usage = new ReportedUsage(apis, answers);
    this.paths = names.map((name) => [name, name.split('.')]);
  }

  push(bytes: Buffer): void {
    this.parser ??= this.parserFor(bytes);
    this.parser?.push(bytes);
  }

  /** The answer has ended as it should. */
  end(): void {
    this.parser?.end();
    this.usage.end();
  }

  /** Servers that imitate an API often get its Content-Type wrong. */
  private parserFor(bytes: Buffer): EventParser | undefined {
    if (this.framing !== 'frames') {
      const first = bytes.find((byte) => byte > 0x20 && byte < 0x7f);
      if (first === undefined) return undefined;
      const start = String.fromCharCode(first);
      if (':deir'.includes(start)) this.framing = 'events';
      else if ('{['.includes(start) && this.framing === 'events') this.framing = 'whole';
    }
    const onEvent = (event: Json): void => this.read(event);
    if (this.framing !== 'whole') return STREAM_PARSERS[this.framing](onEvent);
    return jsonParts([...this.usage.paths, ...this.paths.map(([, path]) => path)], onEvent);
  }

  private read(event: Json): void {
    this.usage.read(event);
    for (const [name, path] of this.paths) {
      const value = [valueAt(event, path)]
        .flat(path.length)
        .findLast((each) => typeof each === 'string' || typeof each === 'number');
      if (value !== undefined) this.fields.set(name, value);
    }
  }
}
