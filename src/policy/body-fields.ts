import { compatibleForm } from '../core/text.ts';

/** What has been read of a request's body. */
export interface BodyFields {
  /** Every value that an upstream may read for a dotted name. `undefined` if one may read none. */
  values(name: string): (string | undefined)[];
  /** False if there may be values beyond those. */
  knows(name: string): boolean;
  /** Whether it was sent more than once. */
  repeats?(name: string): boolean;
  /** Set for a limit by tokens. */
  readonly prompt?: Prompt | undefined;
}

export interface Prompt {
  /** An estimate of its input. */
  readonly tokens: number;
  /** How many prompts it has, each of which gets its own output. */
  readonly count: number;
  /** Whether it names input that it does not show, such as a stored conversation. */
  readonly refersToMore: boolean;
}

export const NO_BODY: BodyFields = { values: () => [undefined], knows: () => true };
export const UNREAD_BODY: BodyFields = { values: () => [undefined], knows: () => false };

/** What the limits want of a body. */
export interface BodyNeeds {
  readonly fields: readonly string[];
  readonly estimatesTokens: boolean;
}

/** The longest value that is read, in characters. */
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

/** The same for all the names that some server takes for one: Go ignores case, and PHP reads `.` as `_` and stops at NUL. */
export function foldedFieldName(name: string): string {
  if (/^[a-z\d_]*$/.test(name)) return name;
  const [beforeNul = ''] = name.split('\0', 1);
  return compatibleForm(dotted(beforeNul.trim())).toLowerCase().replace(/[. ]/g, '_');
}

interface Found {
  readonly values: Set<string>;
  /** The spellings that it was sent under, of those that are asked for. */
  readonly names: Set<string>;
  isCut: boolean;
  times: number;
}

/** Keeps the values of some fields as a body is scanned, within fixed bounds. */
export class FieldCollector implements BodyFields {
  prompt: BodyFields['prompt'] = undefined;
  /** Set if a server may find other fields than we do, as in XML that passes for a form. */
  isDoubtful = false;
  private readonly found = new Map<string, Found>();

  constructor(private readonly names: readonly string[]) {
    for (const name of names) {
      this.found.set(foldedFieldName(name), {
        values: new Set(),
        names: new Set(),
        isCut: false,
        times: 0,
      });
    }
  }

  wants(sentName: string): boolean {
    return this.found.has(foldedFieldName(sentName));
  }

  /** `value` is undefined for one that is too long. */
  add(sentName: string, value: string | undefined): void {
    const found = this.found.get(foldedFieldName(sentName));
    if (found === undefined) return;
    found.times++;
    if (this.names.includes(dotted(sentName))) found.names.add(dotted(sentName));
    if (value !== undefined && (found.values.size < MAX_VALUES || found.values.has(value)))
      found.values.add(value);
    else found.isCut = true;
  }

  /** For a field whose name is too long to read. */
  addUnknown(): void {
    for (const name of this.names) this.add(name, undefined);
  }

  values(name: string): (string | undefined)[] {
    const { values = [], names } = this.found.get(foldedFieldName(name)) ?? {};
    return names?.has(name) && !this.isDoubtful ? [...values] : [...values, undefined];
  }

  repeats(name: string): boolean {
    return (this.found.get(foldedFieldName(name))?.times ?? 0) > 1;
  }

  knows(name: string): boolean {
    return this.found.get(foldedFieldName(name))?.isCut === false;
  }
}
