export const TOKEN_CLASSES = [
  'input',
  'cachedInput',
  'cacheWrite',
  'cacheWrite1h',
  'audioInput',
  'output',
  'audioOutput',
  'imageOutput',
] as const;
export type TokenClass = (typeof TOKEN_CLASSES)[number];

/** The tokens of one run of a model, by the price that they have. No token is in two classes. */
export interface Step extends Readonly<Record<TokenClass, number>> {
  /** These are set if the answer names them. */
  readonly model?: string | undefined;
  readonly tier?: string | undefined;
  /** Set in a reservation, whose output may turn out to be of any class. */
  readonly isForecast?: boolean;
}

export const plainStep = (input: number, output: number): Step => ({
  input,
  cachedInput: 0,
  cacheWrite: 0,
  cacheWrite1h: 0,
  audioInput: 0,
  output,
  audioOutput: 0,
  imageOutput: 0,
});

export const inputOf = (step: Step): number =>
  step.input + step.cachedInput + step.cacheWrite + step.cacheWrite1h + step.audioInput;

export const outputOf = (step: Step): number => step.output + step.audioOutput + step.imageOutput;
