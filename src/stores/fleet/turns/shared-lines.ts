// What the backend does for turns: it keeps each line, and tells every node when one changes.

/** A line as one step left it. */
export interface LineNews {
  readonly line: string;
  /** When that was, on the backend's clock. */
  readonly at: number;
  /** The place that took the step. Empty if the step was to wake the first. */
  readonly by: string;
  /** How long the first has to show that it is alive, before it loses its place. */
  readonly leftMs: number;
  /** The first is first. */
  readonly places: readonly string[];
}

export interface Stand {
  readonly verb: 'stand';
  readonly place: string;
  readonly rank: number;
  /** How long ago it was last served. Without this, it keeps the standing that it has. */
  readonly servedAgoMs: number | undefined;
  /** When it will next try, if it is first. */
  readonly backInMs: number;
}

export type LineStep =
  Stand | { readonly verb: 'leave' | 'clear'; readonly place: string } | { readonly verb: 'wake' };

export interface LineListener {
  heard(news: LineNews): void;
  /** News has begun to arrive, and any from before was missed. */
  connected(): void;
}

export interface SharedLines {
  /** Starts to listen if need be, and tells whether news is arriving. */
  listen(listener: LineListener): boolean;
  /** A short name for a line, which shows none of its keys. */
  nameOf(text: string): string;
  /** Undefined if the backend could not take the step, or could not tell the others. */
  step(line: string, step: LineStep): Promise<LineNews | undefined>;
}
