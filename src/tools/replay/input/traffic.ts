// This folder reads logs. A file's text is cut into lines, its format makes an entry of each, and
// this file merges the entries of all files in the order of their times.

import { stat } from 'node:fs/promises';
import { greatestCommonDivisor } from '../../../core/arithmetic.ts';
import { SetupError } from '../../../core/setup-error.ts';
import { Blanks } from './blanks.ts';
import type { Entry, Fact, ReadOptions } from './entry.ts';
import { type LogFile, openLogFile } from './log-file.ts';
import { ReorderBuffer } from './reorder.ts';
import { Skipped, skippedIn } from './skipped.ts';
import { type Line, STDIN } from './text.ts';

const USUAL_WINDOW_MS = 120_000;
// A few late lines of a short log say nothing of its order.
const FEW_LATE = 10;
const OPENING_LINES = 10;
const MAX_HELD = 3_000_000;

export interface TrafficOptions extends ReadOptions {
  /** How far out of order a line may be. Undefined for what the formats need. */
  readonly windowMs: number | undefined;
  readonly onProgress?: ((lines: number, share: number | undefined) => void) | undefined;
}

export interface InputSummary {
  readonly files: { name: string; format: string }[];
  readonly from: string;
  readonly to: string;
  readonly windowSeconds: number;
  /** The step of the timestamps. */
  readonly resolutionMs: number;
  readonly unreadable: Skipped;
  readonly late: Skipped;
  readonly notes: string[];
}

interface Source {
  readonly file: LogFile;
  rank: number;
  /** How far the file has come. It takes two lines to move, so that one wrong date does no harm. */
  reached: number;
  previous: number;
}

/** The requests of some logs, in the order of their times. */
export class Traffic {
  /** What every one of the files tells. */
  facts: ReadonlySet<Fact> = new Set();
  private readonly files: LogFile[] = [];
  private readonly unreadable = new Skipped();
  private readonly late = new Skipped();
  private readonly bytes = { read: 0, total: 0 };
  private readonly times = { first: 0, last: 0, step: 60_000, distinct: 0 };
  private readonly held = new ReorderBuffer();
  private readonly blanks: Blanks;
  private taken = 0;
  private windowMs = 0;

  private constructor(private readonly options: TrafficOptions) {
    this.blanks = new Blanks(options);
  }

  static async open(names: readonly string[], options: TrafficOptions): Promise<Traffic> {
    const traffic = new Traffic(options);
    const { files, bytes } = traffic;
    for (const name of new Set(names)) {
      const file = await openLogFile(name, options, (count) => {
        bytes.read += count;
      });
      if (file) files.push(file);
      bytes.total += name === STDIN ? Number.NaN : (await stat(name)).size;
    }
    if (files[0] === undefined)
      throw new SetupError([
        `the log is empty, or has no requests: ${names.join(', ').replace(/^-$/, 'standard input')}`,
      ]);
    const isInAll = (fact: Fact): boolean => files.every(({ facts }) => facts.has(fact));
    traffic.facts = new Set([...files[0].facts].filter(isInAll));
    traffic.windowMs =
      options.windowMs ?? Math.max(...files.map(({ windowMs }) => windowMs ?? USUAL_WINDOW_MS));
    return traffic;
  }

  /** Reads on in whichever file is furthest behind, so that files may overlap or come in any order. */
  async play(visit: (entry: Entry) => void): Promise<InputSummary> {
    const sources = await this.startSources();
    while (sources.length > 0) {
      const behind = sources.reduce((a, b) => (b.reached < a.reached ? b : a));
      this.release(behind.reached - this.windowMs, visit);
      const { done, value } = await behind.file.batches.next();
      if (done) sources.splice(sources.indexOf(behind), 1);
      else this.take(value, behind);
    }
    this.release(Number.POSITIVE_INFINITY, visit);
    return this.summary();
  }

  private async startSources(): Promise<Source[]> {
    const starts = [];
    const openings = new Map<string, string>();
    for (const file of this.files) {
      const lines: Line[] = (await file.batches.next()).value ?? [];
      const opening = lines
        .slice(0, OPENING_LINES)
        .map(({ text }) => text)
        .join('\n');
      const twin = lines.length >= OPENING_LINES && openings.get(opening);
      if (twin)
        throw new SetupError([
          `${twin} and ${file.name} begin alike, so requests would count twice: give only one`,
        ]);
      openings.set(opening, file.name);
      const first = lines.find(({ reading }) => typeof reading !== 'string')?.reading as
        | Entry
        | undefined;
      starts.push({ file, lines, time: first?.time ?? 0 });
    }
    return starts
      .sort((a, b) => a.time - b.time)
      .map(({ file, lines }, rank) => {
        const source = { file, rank, reached: 0, previous: 0 };
        this.take(lines, source);
        return source;
      });
  }

  private take(lines: Line[], source: Source): void {
    const { windowMs } = this;
    const entries: Entry[] = [];
    for (const line of lines) {
      const entry = line.reading;
      if (typeof entry === 'string') {
        this.unreadable.add(source.file.name, line, entry);
      } else if (entry.time < source.reached - windowMs) {
        const seconds = Math.ceil((source.reached - entry.time) / 1000);
        const lasted = entry.durationMs > windowMs ? ', as its request lasted so long' : '';
        this.late.add(source.file.name, line, `it is ${seconds} s out of order${lasted}`);
      } else {
        source.reached = Math.max(source.reached, Math.min(source.previous, entry.time));
        source.previous = entry.time;
        this.blanks.add(entry);
        entries.push(entry);
      }
    }
    this.held.add(entries, source.rank);
    this.taken += lines.length;
    this.options.onProgress?.(
      this.taken,
      this.bytes.total ? this.bytes.read / this.bytes.total : undefined,
    );
  }

  private release(before: number, visit: (entry: Entry) => void): void {
    const { held, times } = this;
    held.release(before, (entry) => {
      times.first ||= entry.time;
      if (entry.time !== times.last) {
        times.step = greatestCommonDivisor(entry.time, times.step);
        times.distinct++;
      }
      times.last = entry.time;
      visit(entry);
    });
    if (held.size > MAX_HELD) {
      throw new SetupError(['over 3 million lines are within the reorder window: lower --window']);
    }
  }

  private summary(): InputSummary {
    const { unreadable, late, times, taken } = this;
    if (taken === 0) throw new SetupError(['the log has no requests']);
    if (unreadable.count > taken / 2) {
      throw unreadable.failure(`${unreadable.count} of ${taken} lines cannot be read:`);
    }
    if (late.count > Math.min(taken / 2, Math.max(taken / 10, FEW_LATE))) {
      const mend = 'Raise --window for long requests, or sort a log that is newest first';
      throw late.failure(`${late.count} of ${taken} lines are too far out of order. ${mend}:`);
    }
    return {
      files: this.files.map(({ name, format }) => ({ name, format })),
      from: new Date(times.first).toISOString(),
      to: new Date(times.last).toISOString(),
      windowSeconds: this.windowMs / 1000,
      resolutionMs:
        times.step === 60_000 && times.distinct > 2 ? times.step : times.step >= 1000 ? 1000 : 1,
      unreadable,
      late,
      notes: this.blanks.notes(taken - skippedIn({ unreadable, late })),
    };
  }
}
