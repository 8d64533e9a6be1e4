const [LETTER, DIGIT, SPACE, BREAK, MARK, IDEOGRAPH, OTHER] = [0, 1, 2, 3, 4, 5, 6];

/** Tokens for a character of each kind that starts a run, and for one that goes on. Fitted to o200k_base. */
const STARTS = [0.35, 0.9, 0.39, 0.35, 0.87, 1.4, 0.6];
const GOES_ON = [0.09, 0.6, 0.05, 0.6, 0.2, 0.78, 0.3];
// No word is this long, and random letters take many tokens.
const LONGEST_WORD = 16;
const AFTER_LONGEST_WORD = 0.5;

const ASCII_KINDS = Uint8Array.from({ length: 128 }, (_, code) => {
  const kind = [/[a-z]/i, /\d/, /[ \t]/, /[\r\n]/].findIndex((each) =>
    each.test(String.fromCharCode(code)),
  );
  return kind === -1 ? MARK : ([LETTER, DIGIT, SPACE, BREAK][kind] ?? MARK);
});

const ESCAPED: Record<string, number> = { n: 10, r: 13, t: 9 };

/** Estimates how many tokens some text makes, from the runs of letters, digits and marks in it. */
export class TokenEstimate {
  tokens = 0;
  private kind = -1;
  private runLength = 0;
  /** The start of an escape whose end is in the next piece. */
  private unfinished = '';

  /** What follows is another text. */
  endText(): void {
    this.kind = -1;
    this.unfinished = '';
  }

  add(text: string): void {
    for (let i = 0; i < text.length; i++) this.addCode(text.charCodeAt(i));
  }

  /** A piece of a JSON string, as it was sent. */
  addEscaped(piece: string): void {
    const text = this.unfinished + piece;
    this.unfinished = '';
    for (let i = 0; i < text.length; i++) {
      let code = text.charCodeAt(i);
      if (code === 92) {
        const length = text[i + 1] === 'u' ? 6 : 2;
        if (i + length > text.length) {
          this.unfinished = text.slice(i);
          return;
        }
        code =
          length === 6
            ? Number.parseInt(text.slice(i + 2, i + 6), 16) || 0
            : (ESCAPED[text[i + 1] as string] ?? code);
        i += length - 1;
      }
      this.addCode(code);
    }
  }

  private addCode(code: number): void {
    const kind = code < 128 ? (ASCII_KINDS[code] ?? MARK) : code >= 0x2e80 ? IDEOGRAPH : OTHER;
    this.runLength = kind === this.kind ? this.runLength + 1 : 1;
    this.kind = kind;
    if (kind === LETTER && this.runLength > LONGEST_WORD) this.tokens += AFTER_LONGEST_WORD;
    else this.tokens += (this.runLength === 1 ? STARTS : GOES_ON)[kind] as number;
  }
}
