import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { SetupError } from '../core/setup-error.ts';

const UNIT_MS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  ms: 1,
  s: 1000,
  m: 6e4,
  h: 3.6e6,
};

export function parseRatio(text: string): number {
  if (Number(text) >= 0 && Number(text) <= 1) return Number(text);
  throw new Error(`must be a number from 0 to 1, but is "${text}"`);
}

/** Reads environment variables as Go programs do, and notes every fault by its name. */
export class Environment {
  readonly problems: string[] = [];

  constructor(private readonly values: NodeJS.ProcessEnv) {}

  /** An empty variable is the same as one that is not set. */
  text(name: string): string | undefined {
    return this.values[name] || undefined;
  }

  /** Undefined if it is not set, or `parse` throws. */
  read<Value>(name: string, parse: (text: string) => Value): Value | undefined {
    const text = this.text(name);
    try {
      return text === undefined ? undefined : parse(text);
    } catch (error) {
      this.report(name, (error as Error).message);
      return undefined;
    }
  }

  flag(name: string, otherwise = false): boolean {
    const parse = (text: string): boolean => {
      if (/^(1|t|true|0|f|false)$/i.test(text.trim())) return /^[1t]/i.test(text.trim());
      throw new Error(`must be true or false, but is "${text}"`);
    };
    return this.read(name, parse) ?? otherwise;
  }

  /** In milliseconds. Go writes a duration as `1m30s`. */
  duration(name: string): number | undefined {
    return this.read(name, (text) => {
      const parts = [...text.matchAll(/(\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h)/gy)];
      if (text !== '0' && parts.map(([part]) => part).join('') !== text) {
        throw new Error(`must be a duration such as 90s or 1h30m, but is "${text}"`);
      }
      return parts.reduce(
        (sum, [, count, unit = '']) => sum + Number(count) * (UNIT_MS[unit] as number),
        0,
      );
    });
  }

  /** A list such as `a=1,b=2`. An item without the separator is dropped. */
  pairs(name: string, separator: string): Record<string, string> {
    const items = (this.text(name) ?? '').split(',').filter((item) => item.includes(separator));
    const cut = (item: string, at: number): string[] => [
      item.slice(0, at).trim(),
      item.slice(at + 1).trim(),
    ];
    return Object.fromEntries(items.map((item) => cut(item, item.indexOf(separator))));
  }

  /** The certificates that Go would take for the system's, if the environment names any. */
  systemRoots(): string[] {
    const inFolders = this.read('SSL_CERT_DIR', (list) =>
      list.split(':').flatMap((folder) => readdirSync(folder).map((name) => join(folder, name))),
    );
    const files =
      inFolders?.filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile()) ?? [];
    return [
      this.file('SSL_CERT_FILE') ?? [],
      files.map((path) => readFileSync(path, 'utf8')),
    ].flat();
  }

  file(name: string): string | undefined {
    return this.read(name, (path) => readFileSync(path, 'utf8'));
  }

  report(name: string, message: string): void {
    this.problems.push(`${name}: ${message}`);
  }

  throwIfFaulty(): void {
    if (this.problems.length > 0) throw new SetupError(this.problems);
  }
}
