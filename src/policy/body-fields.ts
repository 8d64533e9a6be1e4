import { compatibleForm, isAscii } from '../core/text.ts';

/** What has been read of a request's body. */
export interface BodyFields {
  /** Every value that an upstream may read for a dotted name. `undefined` if one may read none. The list is the caller's to change. */
  values(name: string): (string | undefined)[];
  /** False if there may be values beyond those. */
  knows(name: string): boolean;
  /** Whether it was sent more than once. */
  repeats?(name: string): boolean;
  /** Set if it has several calls. The values above are then those of them all. */
  readonly batch?: readonly BatchEntry[] | undefined;
  /** Set for a limit by tokens. */
  readonly prompt?: Prompt | undefined;
}

/** The entries of a batch that are alike in every field that a limit reads. */
export interface BatchEntry {
  readonly fields: BodyFields;
  readonly times: number;
}

export interface Prompt {
  /** An estimate of its input. */
  readonly tokens: number;
  /** How many prompts it has, each of which gets its own output. */
  readonly count: number;
  /** Set if it names input that it does not show, such as a stored conversation, or has a tool fetch some. */
  readonly unseenInput: 'named' | 'fetched' | undefined;
}

export const NO_BODY: BodyFields = { values: () => [undefined], knows: () => true };
export const UNREAD_BODY: BodyFields = { values: () => [undefined], knows: () => false };

/** What the limits want of a body. */
export interface BodyNeeds {
  readonly fields: readonly string[];
  readonly estimatesTokens: boolean;
  /** Whether a limit by method would apply if a form's `_method` named that. */
  readonly readsMethod: boolean;
  readonly readsOnlyMethod: boolean;
  /** Whether a body that cannot be read is refused. It is not for a shadow, or for `_method`. */
  readonly isRequired: boolean;
}

/** How many characters of one field are read, in all its values together. */
export const MAX_FIELD_LENGTH = 2 ** 16;
// One more than a request may have keys, which shows that it has too many.
const MAX_VALUES = 17;

/** A form writes `user.email` as `user[email]`, and a list's entries with `[]` or `[0]`. */
const dotted = (name: string): string =>
  name.includes('[')
    ? name
        .replace(/\[\d*\]/g, '')
        .replaceAll('[', '.')
        .replaceAll(']', '')
        .replace(/^\./, '')
    : name;

/** One spelling of a name, for servers that ignore its letter case as Go does, or stop at NUL as PHP does. */
export function foldedFieldName(name: string): string {
  if (/^[a-z\d_.]*$/.test(name)) return name;
  const nul = name.indexOf('\0');
  const bare = dotted((nul === -1 ? name : name.slice(0, nul)).trim());
  return compatibleForm(bare).toLowerCase();
}

/** PHP reads a dot or a space in a name as `_`. */
const underscored = (name: string): string =>
  /[. ]/.test(name) ? name.replace(/[. ]/g, '_') : name;

/** Whether some server takes two folded names for one. */
export const isSameName = (one: string, other: string): boolean =>
  one.length === other.length && (one === other || underscored(one) === underscored(other));

const keyOf = (name: string): string => underscored(foldedFieldName(name));

/** What is worked out once from the names of the wanted fields. */
class WantedFields {
  /** By the name as it is asked for. */
  readonly keys: ReadonlyMap<string, string>;
  readonly allKeys: ReadonlySet<string>;
  /** How deep in a JSON body one may lie. A name with dots or underscores may stand for a field within another. */
  readonly depth: number;
  /** The longest that one of the keys on the way there may be. */
  readonly longestKey: number;

  /** Each key, and each start of one that ends before an underscore. */
  private readonly starts: ReadonlySet<string>;

  constructor(names: readonly string[]) {
    this.keys = new Map(names.map((name) => [name, keyOf(name)]));
    this.allKeys = new Set(this.keys.values());
    this.depth = Math.max(...names.map((name) => name.split(/[._]/).length));
    this.longestKey = 2 * Math.max(...names.map((name) => name.length));
    this.starts = new Set(
      [...this.allKeys].flatMap((key) =>
        key.split('_').map((_, i, words) => words.slice(0, i + 1).join('_')),
      ),
    );
  }

  /** Whether neither this field nor any within it is wanted. A name in an odd spelling is never ruled out. */
  rulesOut(sentName: string): boolean {
    return (
      /^\w[\w.]*$/.test(sentName) && !this.starts.has(sentName.toLowerCase().replaceAll('.', '_'))
    );
  }
}

const wantedByList = new WeakMap<readonly string[], WantedFields>();

function wantedAmong(names: readonly string[]): WantedFields {
  const wanted = wantedByList.get(names) ?? new WantedFields(names);
  wantedByList.set(names, wanted);
  return wanted;
}

interface Found {
  readonly values: Set<string>;
  /** The spellings that it was sent under, of those that are asked for. */
  readonly names: Set<string>;
  /** How many more characters its values may have. */
  room: number;
  isCut: boolean;
  times: number;
}

/** Its length once it is normalised, which can be 18 times more. The count stops soon after `most`. */
function normalLength(text: string, most: number): number {
  if (isAscii(text)) return text.length;
  let length = 0;
  for (let at = 0; at < text.length && length <= most; at += 256)
    length += compatibleForm(text.slice(at, at + 256)).length;
  return Math.max(length, text.length);
}

/** Keeps the values of some fields as a body is scanned, within fixed bounds. */
export class FieldCollector implements BodyFields {
  prompt: BodyFields['prompt'] = undefined;
  batch: BodyFields['batch'] = undefined;
  /** How many values of wanted fields it has been given. */
  valueCount = 0;
  /** Set if a server may find other fields than we do, as in XML that passes for a form. */
  isDoubtful = false;
  readonly wanted: WantedFields;
  private readonly found = new Map<string, Found>();
  // Each entry of a list comes under the same name, which is then folded only once.
  private lastName: string | undefined = undefined;
  private lastKey: string | undefined = undefined;
  /** The last name, if it is spelt as it was asked for. */
  private lastSpelling: string | undefined = undefined;

  constructor(readonly names: readonly string[]) {
    this.wanted = wantedAmong(names);
  }

  wants(sentName: string): boolean {
    return this.keyFor(sentName) !== undefined;
  }

  /** `value` is undefined for one that is too long. */
  add(sentName: string, value: string | undefined): void {
    const key = this.keyFor(sentName);
    if (key === undefined) return;
    const found = this.found.get(key) ?? {
      values: new Set(),
      names: new Set(),
      room: MAX_FIELD_LENGTH,
      isCut: false,
      times: 0,
    };
    this.found.set(key, found);
    found.times++;
    this.valueCount++;
    if (this.lastSpelling !== undefined) found.names.add(this.lastSpelling);
    if (value !== undefined && found.values.has(value)) return;
    if (value !== undefined && found.values.size < MAX_VALUES && found.room >= 0) {
      found.room -= normalLength(value, found.room);
      if (found.room >= 0) {
        found.values.add(value);
        return;
      }
    }
    found.isCut = true;
  }

  /** For a field whose name is too long to read. */
  addUnknown(): void {
    for (const name of this.names) this.add(name, undefined);
  }

  values(name: string): (string | undefined)[] {
    const found = this.foundFor(name);
    if (found === undefined) return [undefined];
    const isSure = found.names.has(name) && !this.isDoubtful && this.batch === undefined;
    return isSure ? [...found.values] : [...found.values, undefined];
  }

  repeats(name: string): boolean {
    return (this.foundFor(name)?.times ?? 0) > 1;
  }

  knows(name: string): boolean {
    return this.wanted.allKeys.has(this.keyOf(name)) && !this.foundFor(name)?.isCut;
  }

  private keyOf(name: string): string {
    return this.wanted.keys.get(name) ?? keyOf(name);
  }

  private foundFor(name: string): Found | undefined {
    return this.found.get(this.keyOf(name));
  }

  /** Undefined for a field that is not wanted. */
  private keyFor(sentName: string): string | undefined {
    if (sentName !== this.lastName) {
      const { keys, allKeys, longestKey } = this.wanted;
      this.lastName = sentName;
      const folded = foldedFieldName(sentName);
      const key = folded.length > longestKey ? '' : underscored(folded);
      this.lastKey = allKeys.has(key) ? key : undefined;
      const spelling = this.lastKey && dotted(sentName);
      this.lastSpelling = spelling !== undefined && keys.has(spelling) ? spelling : undefined;
    }
    return this.lastKey;
  }
}
