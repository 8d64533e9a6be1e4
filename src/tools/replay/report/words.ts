export const count = (value: number): string => value.toLocaleString('en-US');

export const counted = (value: number, noun: string): string =>
  `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

/** Only none reads as 0%, and only all as 100%. */
export function share(part: number, whole: number): string {
  const percent = (whole === 0 ? 0 : (100 * part) / whole).toFixed(1);
  if (percent === '0.0' && part > 0) return '<0.1%';
  return percent === '100.0' && part < whole ? '>99.9%' : `${percent}%`;
}

export const clockOf = (iso: string): string => iso.slice(0, 19).replace('T', ' ');

export const clockAt = (time: number): string => clockOf(new Date(time).toISOString());

export const seconds = (ms: number): string => `${count(ms / 1000)} s`;

export function spanOf(length: number): string {
  if (length < 60) return `${length} s`;
  return length < 3600 ? `${length / 60} min` : `${length / 3600} h`;
}
