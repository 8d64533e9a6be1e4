// Estimates tokens from the runs of letters, digits and marks in a text. The rules are compiled into
// a table of states, so that a byte costs one look-up.

const [LETTER, DIGIT, SPACE, BREAK, MARK, IDEOGRAPH, OTHER, NONE] = [0, 1, 2, 3, 4, 5, 6, 7];

/** Hundredths of a token for a character of each kind that starts a run, and for one that goes on. Fitted to o200k_base. */
const STARTS = [35, 90, 39, 35, 87, 140, 60];
const GOES_ON = [9, 60, 5, 60, 20, 78, 30];
// No word is this long, and random letters take many tokens.
const LONGEST_WORD = 16;
const AFTER_LONGEST_WORD = 50;

const BACKSLASH = 0x5c;
/** Stand-ins for characters beyond ASCII: the first bytes of their UTF-8. */
const [OTHER_LEAD, IDEOGRAPH_LEAD, EMOJI_LEAD] = [0xc3, 0xe3, 0xf0];

// A state is a run and a place in an escape. A run is its kind, or NONE plus the length of a word.
const RUNS = NONE + LONGEST_WORD + 1;
const [UNESCAPED, AFTER_BACKSLASH, AFTER_U, LAST_DIGIT] = [0, 1, 2, 5];
const START = NONE << 8;
const SPACE_WITHIN = 32;

function kindOf(byte: number): number {
  if (byte >= 0x80) return byte >= IDEOGRAPH_LEAD ? IDEOGRAPH : OTHER;
  const character = String.fromCharCode(byte);
  const kind = [/[a-z]/i, /\d/, /[ \t]/, /[\r\n]/].findIndex((each) => each.test(character));
  return [LETTER, DIGIT, SPACE, BREAK][kind] ?? MARK;
}

/** The next state in the upper byte, and the hundredths to add in the lower. */
const entryOf = (run: number, place: number, weight = 0): number =>
  ((place * RUNS + run) << 8) | weight;

function afterCharacter(run: number, kind: number, place = UNESCAPED): number {
  if (kind !== LETTER) return entryOf(kind, place, (run === kind ? GOES_ON : STARTS)[kind]);
  const length = Math.max(0, run - NONE);
  if (length === LONGEST_WORD) return entryOf(run, place, AFTER_LONGEST_WORD);
  return entryOf(NONE + length + 1, place, (length > 0 ? GOES_ON : STARTS)[LETTER]);
}

function transition(run: number, place: number, byte: number, kind: number): number {
  const character = String.fromCharCode(byte);
  if (place === AFTER_BACKSLASH) {
    if (character === 'u') return entryOf(run, AFTER_U);
    return afterCharacter(run, { n: BREAK, r: BREAK, t: SPACE }[character] ?? MARK);
  }
  // The first of an escape's four digits is enough to tell an ideograph.
  if (place === AFTER_U) return afterCharacter(run, character < '3' ? OTHER : IDEOGRAPH, place + 1);
  if (place > AFTER_U) return entryOf(run, place === LAST_DIGIT ? UNESCAPED : place + 1);
  if (byte === BACKSLASH) return entryOf(run, AFTER_BACKSLASH);
  if (byte >= 0x80 && byte < 0xc0) return entryOf(run, UNESCAPED);
  return afterCharacter(run, kind) + (byte >= EMOJI_LEAD ? (GOES_ON[IDEOGRAPH] as number) : 0);
}

let compiled: Uint16Array | undefined;

function compile(): Uint16Array {
  const kinds = Array.from({ length: 256 }, (_, byte) => kindOf(byte));
  return Uint16Array.from({ length: ((LAST_DIGIT + 1) * RUNS) << 8 }, (_, i) =>
    transition((i >> 8) % RUNS, Math.floor((i >> 8) / RUNS), i & 0xff, kinds[i & 0xff] as number),
  );
}

export class TokenEstimate {
  private hundredths = 0;
  private state = START;
  private readonly table: Uint16Array;

  constructor() {
    compiled ??= compile();
    this.table = compiled;
  }

  get tokens(): number {
    return this.hundredths / 100;
  }

  /** What follows is another text. */
  endText(): void {
    this.state = START;
  }

  add(text: string): void {
    for (let i = 0; i < text.length; i++) {
      const code = text.charCodeAt(i);
      const byte =
        code < 0x80
          ? code === BACKSLASH
            ? 0x2f
            : code
          : code < 0x3000
            ? OTHER_LEAD
            : IDEOGRAPH_LEAD;
      const entry = this.table[this.state | byte] as number;
      this.hundredths += entry & 0xff;
      this.state = entry & 0xff00;
    }
  }

  /**
   * A piece of a JSON string, as it was sent. Each look-up waits for the one before it, so a long
   * piece is read in two halves side by side. The second starts after a space, where the state is known.
   */
  addEscaped(bytes: Uint8Array, start: number, end: number): void {
    const { table } = this;
    let middle = (start + end) >> 1;
    const lastTry = Math.min(end - 1, middle + SPACE_WITHIN);
    while (middle < lastTry && bytes[middle] !== 0x20) middle++;
    const second = middle < lastTry ? middle + 1 : end;
    const pairs = end - second;
    let { state } = this;
    let secondState = SPACE << 8;
    let hundredths = 0;
    for (let i = 0; i < pairs; i++) {
      const entry = table[state | (bytes[start + i] as number)] as number;
      const secondEntry = table[secondState | (bytes[second + i] as number)] as number;
      hundredths = (hundredths + (entry & 0xff) + (secondEntry & 0xff)) | 0;
      state = entry & 0xff00;
      secondState = secondEntry & 0xff00;
    }
    for (let at = start + pairs; at < second; at++) {
      const entry = table[state | (bytes[at] as number)] as number;
      hundredths = (hundredths + (entry & 0xff)) | 0;
      state = entry & 0xff00;
    }
    this.state = second < end ? secondState : state;
    this.hundredths += hundredths;
  }
}
