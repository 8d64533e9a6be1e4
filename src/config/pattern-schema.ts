import { RE2JS } from 're2js';
import type { z } from 'zod';
import { type PathPattern, parsePathPattern, wholePathPattern } from '../policy/paths.ts';
import { likePattern, type TextPattern, type Wanted } from '../policy/patterns.ts';
import {
  either,
  ifOtherwiseSound,
  isMapValue,
  type JsonSchema,
  oneOrList,
  section,
  text,
} from './fields.ts';

const MAX_REGEX_PROGRAM = 20_000;
const FORMS =
  'write { like: "*text*" } or { regex: "…" } for a pattern, or { is: "…" } for the text itself';
const NO_QUERY = 'a path has no query: match that with query';

// What no one sends as it stands: nginx's `~`, anchors, classes and repeats.
const REGEX_SIGNS = /^[~^]|\.[*+]|\\[dws.]|\[[^\]]*\w-\w[^\]]*\]|\(\?|\([^()]*\|[^()]*\)/;
const MEDIA_RANGE = /^(\*|[\w.+-]+)\/\*$|^\*$/;

function regexPattern(source: string, flags = 0): TextPattern {
  let regex: RE2JS;
  try {
    regex = RE2JS.compile(source, flags);
  } catch (error) {
    // After its cause, the message quotes the pattern, which may hold a header's secret.
    const [cause] = (error as Error).message.replace('error parsing regexp: ', '').split(': `');
    throw new RangeError(
      `is not a regex in RE2's syntax, which has no look-around or back references: ${cause}`,
    );
  }
  if (regex.programSize() > MAX_REGEX_PROGRAM)
    throw new RangeError('is too large a regex: split it');
  return { text: `regex ${source}`, test: (value) => regex.test(value) };
}

/** Plain text, or a map of `is`, `like` and `regex`. Any of them may be a list. */
function patterns<Value>(
  readers: Record<'plain' | 'is' | 'like' | 'regex', (written: string) => Value>,
  jsonSchema?: JsonSchema,
): z.ZodType<Value[]> {
  const asMap = section({
    is: oneOrList(text(readers.is, jsonSchema)).optional().describe('This very text.'),
    like: oneOrList(text(readers.like))
      .optional()
      .describe('* is any text. Letter case is ignored.'),
    regex: oneOrList(text(readers.regex)).optional().describe('Found anywhere, unless anchored.'),
  })
    .refine((map) => Object.keys(map).length > 0, {
      error: 'needs one of is, like and regex',
      ...ifOtherwiseSound,
    })
    .transform(({ is = [], like = [], regex = [] }) => [...is, ...like, ...regex]);
  const one = either(
    isMapValue,
    asMap,
    text((written) => [readers.plain(written)], jsonSchema),
  );
  return oneOrList(one).transform((lists) => lists.flat());
}

/** `normal` checks plain text, and gives its one spelling. */
export function valuePatterns(normal: (written: string) => string = String): z.ZodType<Wanted[]> {
  const plain = (written: string): string => {
    const isGlob = written.includes('*') && !MEDIA_RANGE.test(written) && normal === String;
    if (isGlob || REGEX_SIGNS.test(written)) throw new RangeError(`looks like a pattern: ${FORMS}`);
    return normal(written);
  };
  const readers = { plain, is: normal, like: likePattern, regex: regexPattern };
  return patterns<Wanted>(readers, { type: ['string', 'number', 'boolean'] });
}

export const pathPatterns = patterns<PathPattern>({
  plain(written) {
    if (/,\s*\//.test(written)) throw new RangeError(`write several paths as a list: [${written}]`);
    if (REGEX_SIGNS.test(written.replace(/(?<=\w)\.\*/g, '')) || /\$$|^\*./.test(written)) {
      throw new RangeError(`looks like a pattern: ${FORMS}`);
    }
    return parsePathPattern(written);
  },
  is: (written) => parsePathPattern(written, true),
  like(written) {
    if (!/^[/*]/.test(written))
      throw new RangeError(
        `"${written}" must start with a slash or *, as it stands for a whole path`,
      );
    if (written.includes('?')) throw new RangeError(`"${written}": ${NO_QUERY}`);
    return wholePathPattern(likePattern(written), likePattern(written));
  },
  regex(written) {
    if (/\\\?[\w.*]+=/.test(written)) throw new RangeError(`"${written}": ${NO_QUERY}`);
    // A line feed that is escaped in a path must not stop `.*`.
    const forReadings = regexPattern(written, RE2JS.CASE_INSENSITIVE | RE2JS.DOTALL);
    return wholePathPattern(regexPattern(written), forReadings);
  },
});
