import type { RedisErrorKind } from '../../core/store-events.ts';

const REFUSALS: [RegExp, RedisErrorKind][] = [
  [/\bOOM\b/, 'oom'],
  [/\bLOADING\b/, 'loading'],
  [/\bREADONLY\b/, 'readonly'],
  [/WRONGPASS|NOAUTH|NOPERM|invalid password|can't (run|access)/i, 'auth'],
];

export function kindOf({ name, message }: Error): RedisErrorKind {
  if (name !== 'ReplyError') return message.startsWith('no answer') ? 'timeout' : 'connection';
  return REFUSALS.find(([pattern]) => pattern.test(message))?.[1] ?? 'other';
}
