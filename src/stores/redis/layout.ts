// The binary records that both Lua and TypeScript read. Numbers are little-endian.

/** As Lua's struct library names them: a double, a byte, and two letters. */
const SIZES = { d: 8, B: 1, c2: 2 };

type Fields = Record<string, keyof typeof SIZES>;

/** The offset of each field, and the size of the whole. */
type Offsets<Of> = Record<keyof Of | 'bytes', number>;

/** What a script's `$RECORD.format`, `.fields`, `.bytes`, `.next` or `.FIELD` stands for. */
export const LUA_MACROS = new Map<string, string | number>();

function record<Of extends Fields>(name: string, fields: Of): Offsets<Of> {
  const offsets: Record<string, number> = {};
  let bytes = 0;
  for (const [field, type] of Object.entries(fields)) {
    offsets[field] = bytes;
    // Lua counts from 1.
    LUA_MACROS.set(`$${name}.${field}`, bytes + 1);
    bytes += SIZES[type];
  }
  LUA_MACROS.set(`$${name}.format`, `'<${Object.values(fields).join('')}'`)
    .set(`$${name}.fields`, Object.keys(fields).join(', '))
    .set(`$${name}.bytes`, bytes)
    .set(`$${name}.next`, bytes + 1);
  return { ...offsets, bytes } as Offsets<Of>;
}

const NUMBERS = { capacity: 'd', refillTokens: 'd', refillTime: 'd' } as const;
const WINDOW = { queue: 'd', period: 'd', windowStart: 'd', windowEnd: 'd' } as const;
const USAGE = { at: 'd', used: 'd', carry: 'd' } as const;

record('USAGE', USAGE);

/** The value of a key, in format v1. `version` is 1, or 2 for a bucket that starts empty. */
export const STATE = record('STATE', { ...USAGE, excess: 'd', ...NUMBERS, version: 'B' });

/** A limit, in the input of decide.lua. */
export const LIMIT = record('LIMIT', { tag: 'c2', flags: 'B', ...NUMBERS, ...WINDOW });

/** The input of consume.lua starts with this. An unused state follows, and then each key's count. */
export const UNIFORM = record('UNIFORM', { now: 'd', cost: 'd', ...WINDOW });
