import { median } from './report.js';
import { load } from './wrk.js';

const PAIRS = 20;

/**
 * Compares two running servers whose speeds are close. They take turns at one second of load, so
 * that a slow moment of the machine falls on both. Gives their medians, and the median ratio.
 */
export async function paired(baseUrl, otherUrl, admits, ...extras) {
  for (const url of [baseUrl, otherUrl]) await load(url, 3, admits, ...extras);
  const [base, other] = [[], []];
  for (let i = 0; i < PAIRS; i++) {
    const turns = [
      [base, baseUrl],
      [other, otherUrl],
    ];
    for (const [runs, url] of i % 2 ? turns : turns.reverse()) {
      runs.push(await load(url, 1, admits, ...extras));
    }
  }
  const ratio = median(other.map((perSecond, i) => perSecond / base[i]));
  return { base: median(base), other: median(other), ratio };
}
