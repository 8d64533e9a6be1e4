export interface Finding {
  /** A file and a line, as `nginx.conf:12`. */
  readonly place: string;
  readonly message: string;
  /** Whether the policy differs in a limit, a route or access. That makes the exit status 1. */
  readonly isLoss: boolean;
}

/** What an import could not carry over, each thing once. */
export class Findings {
  private readonly byText = new Map<string, Finding>();

  lose(place: string, message: string): void {
    this.add({ place, message, isLoss: true });
  }

  note(place: string, message: string): void {
    this.add({ place, message, isLoss: false });
  }

  /** Losses first, and then by file and line. */
  list(): Finding[] {
    const { compare } = new Intl.Collator('en', { numeric: true });
    return [...this.byText.values()].sort(
      (a, b) => Number(b.isLoss) - Number(a.isLoss) || compare(a.place, b.place),
    );
  }

  private add(finding: Finding): void {
    this.byText.set(describeFinding(finding), finding);
  }
}

export function describeFinding({ place, message, isLoss }: Finding): string {
  return onOneLine(`${place}: ${isLoss ? '' : 'note: '}${message}`);
}

/** A line break in a name would end a comment, and an escape would reach the terminal. */
export const onOneLine = (text: string): string => text.replace(/[\p{Cc}\u2028\u2029]+/gu, ' ');

export function abridged(names: readonly string[], most = 6): string {
  const rest = names.length > most ? ` and ${names.length - most} more` : '';
  return names.slice(0, most).join(', ') + rest;
}
