import { parseDurationWithin } from '../core/duration.ts';
import { readWholeNumber } from '../core/values.ts';

export interface BanOptions {
  /** How long a ban lasts, such as `1h`. */
  for: string;
  /** How many refusals within that time earn one. Default: 1. */
  after?: number | undefined;
  /** Each further ban within a day doubles, up to this. Default: they do not grow. */
  upTo?: string | undefined;
}

export interface BanSettings {
  readonly forMs: number;
  readonly upToMs: number;
  readonly after: number;
}

export const parseBanTime = (written: unknown): number =>
  parseDurationWithin(String(written), '1ms', '3650d');

/** Takes a duration, or `BanOptions`. */
export function readBan(value: unknown): BanSettings {
  const options = (typeof value === 'object' ? { ...value } : { for: value }) as BanOptions;
  const { for: length, after = 1, upTo = length, ...others } = options;
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) throw new RangeError(`"${unknown}" is not one of for, after, upTo`);
  if (length === undefined) throw new RangeError('needs for, as in { for: 1h, upTo: 1day }');
  const [forMs, upToMs] = [parseBanTime(length), parseBanTime(upTo)];
  if (upToMs < forMs) throw new RangeError('upTo cannot be shorter than for');
  return { forMs, upToMs, after: readWholeNumber(after, 1, 10_000) };
}
