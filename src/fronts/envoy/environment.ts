import { readFileSync } from 'node:fs';
import { SetupError } from '../../core/setup-error.ts';

/** Reads environment variables as envoyproxy/ratelimit does, and notes every fault by its name. */
export class Environment {
  private readonly problems: string[] = [];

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
