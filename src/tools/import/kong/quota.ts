import { unknownKeyMessage } from '../../../config/problems.ts';
import type { Refusal } from '../draft.ts';
import { isRefusalStatus } from '../draft.ts';
import type { Findings } from '../findings.ts';
import type { Plugin } from './declared.ts';
import type { Entity } from './entity.ts';
import { unknownFields } from './fields.ts';

export const LIMITERS = ['rate-limiting', 'rate-limiting-advanced'];

const UNITS = new Map([
  ['second', 's'],
  ['minute', 'min'],
  ['hour', 'h'],
  ['day', 'day'],
  ['month', 'month'],
  ['year', 'year'],
]);
const SECONDS = [
  ['day', 86_400],
  ['hour', 3600],
  ['minute', 60],
  ['second', 1],
] as const;
const IDENTIFIERS = [
  'consumer',
  'credential',
  'ip',
  'service',
  'route',
  'header',
  'path',
  'consumer-group',
];

/** The numbers of one instance of either plugin. */
export interface Quota {
  /** Rates, by a word for their period. */
  readonly rates: ReadonlyMap<string, string>;
  readonly algorithm: 'fixed-window' | 'sliding-window';
  readonly identifiers: readonly string[];
  readonly header: string | undefined;
  readonly path: string | undefined;
  readonly refusal: Refusal;
}

export function quotaOf({ name, config, entity }: Plugin, findings: Findings): Quota {
  const isAdvanced = name === 'rate-limiting-advanced';
  const rates = isAdvanced ? windowRates(config) : periodRates(config);
  if (rates.size === 0)
    entity.refuse(
      'config',
      `${name} needs ${isAdvanced ? 'limit and window_size' : `one of ${[...UNITS.keys()].join(', ')}`}`,
    );

  const key = isAdvanced ? 'identifier' : 'limit_by';
  const compound = config.texts('compound_identifier');
  const identifiers = compound.length > 0 ? compound : [config.text(key) ?? 'consumer'];
  const unknown = identifiers.find((each) => !IDENTIFIERS.includes(each));
  if (unknown) config.refuse(key, `${unknown} is not one of ${IDENTIFIERS.join(', ')}`);
  const needed = (identifier: string, setting: string): string | undefined =>
    identifiers.includes(identifier)
      ? (config.text(setting) ?? config.refuse(key, `limiting by ${identifier} needs ${setting}`))
      : undefined;

  const isSliding = isAdvanced && config.oneOf('window_type', ['sliding', 'fixed']) !== 'fixed';
  if (isSliding && !config.flag('disable_penalty')) {
    findings.note(
      entity.place,
      'Kong counts refused requests too, and Weirgate acts as under disable_penalty',
    );
  }
  if (config.child('throttling').flag('enabled')) {
    findings.lose(
      entity.place,
      'throttling is left out, as a window has no queue: use a token-bucket with queue',
    );
  }
  if (config.flag('enforce_consumer_groups')) {
    findings.lose(
      entity.place,
      'the numbers of enforce_consumer_groups are left out: write them as plans',
    );
  }
  return {
    rates,
    algorithm: isSliding ? 'sliding-window' : 'fixed-window',
    identifiers,
    header: needed('header', 'header_name'),
    path: needed('path', 'path'),
    refusal: refusalOf(config, findings),
  };
}

/** Kong admits a request while any of the limit remains, so a fraction counts as one more. */
function countOf(config: Entity, key: string, count: number): number {
  return count > 0 ? Math.ceil(count) : config.refuse(key, `${key} must be above 0`);
}

function periodRates(config: Entity): Map<string, string> {
  // A misspelt period would be a limit lost in silence.
  const stray = unknownFields(config, 'rate-limiting').find((key) => !key.startsWith('redis_'));
  if (stray)
    config.refuse(
      stray,
      `${stray}: ${unknownKeyMessage(stray, [...UNITS.keys(), 'limit_by', 'policy'])}`,
    );
  const rates = new Map<string, string>();
  for (const [period, unit] of UNITS) {
    const count = config.number(period);
    if (count !== undefined) rates.set(period, `${countOf(config, period, count)}/${unit}`);
  }
  return rates;
}

function windowRates(config: Entity): Map<string, string> {
  const [counts, sizes] = [config.numbers('limit'), config.numbers('window_size')];
  if (counts.length !== sizes.length)
    config.refuse('limit', 'limit and window_size must be equally long');
  const least = new Map<number, number>();
  sizes.forEach((size, i) => {
    least.set(
      size,
      Math.min(least.get(size) ?? Infinity, countOf(config, 'limit', counts[i] ?? 0)),
    );
  });
  return new Map(
    [...least].map(([size, count]): [string, string] => {
      // Several days would follow the calendar, where Kong counts from the epoch.
      const unit = SECONDS.find(
        ([word, seconds]) => size % seconds === 0 && (word !== 'day' || size === seconds),
      );
      if (!unit || size <= 0)
        config.refuse('window_size', 'window_size must be whole seconds above 0');
      const [word, seconds] = unit;
      const period = `${size === seconds ? '' : size / seconds}${UNITS.get(word)}`;
      return [size === seconds ? word : period, `${count}/${period}`];
    }),
  );
}

function refusalOf(config: Entity, findings: Findings): Refusal {
  const status = config.number('error_code') ?? 429;
  const message = config.text('error_message');
  const body =
    message === undefined || message === 'API rate limit exceeded' ? undefined : { message };
  if (isRefusalStatus(status)) return { status, body };
  findings.lose(
    config.place,
    `a refusal must have a status from 400 to 599, so ${status} becomes 429`,
  );
  return { body };
}
