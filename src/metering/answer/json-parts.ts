import { JsonError, JsonScanner, NOTHING_WITHIN } from '../json-scanner.ts';
import type { Json } from '../llm/api.ts';
import type { EventParser, OnEvent } from './events.ts';

const LONGEST_VALUE = 200;
const MOST_VALUES = 20_000;

/**
 * Reads an answer of any size, and gives each of its outermost objects with only the wanted parts.
 * In those, numbers are text, null is an empty object, and a list of one entry is that entry.
 */
export function jsonParts(wanted: readonly (readonly string[])[], onEvent: OnEvent): EventParser {
  /** The object that is being filled at each depth. */
  const open: Json[] = [];
  let values = 0;
  let scanner: JsonScanner | undefined = new JsonScanner({
    wants: (path) =>
      path.length === 0 ||
      wanted.some((each) => path.every((key, i) => i >= each.length || key === each[i]))
        ? LONGEST_VALUE
        : NOTHING_WITHIN,
    value(path, text) {
      const depth = path.length;
      values = depth === 0 ? 0 : values + 1;
      if (values > MOST_VALUES) return;
      const value = text === '' ? Object.create(null) : text;
      if (text === '') open[depth] = value;
      const [parent, key = ''] = [open[depth - 1], path[depth - 1]];
      if (parent === undefined) return;
      const earlier = parent[key];
      if (Array.isArray(earlier)) earlier.push(value);
      else parent[key] = earlier === undefined ? value : [earlier, value];
    },
    span(path, _depth, _start, _end, isObject) {
      if (isObject && path.length === 0) onEvent(open[0] as Json);
    },
  });
  return {
    push(bytes) {
      try {
        scanner?.push(bytes);
      } catch (error) {
        if (!(error instanceof JsonError)) throw error;
        scanner = undefined;
      }
    },
    end() {},
  };
}
