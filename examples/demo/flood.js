// A short flood on loopback: one tenant keeps many requests open, while others send one at a time.
import { once } from 'node:events';
import { Agent, get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

export const FLOOD_CONNECTIONS = 400;
const POLITE_PAUSE_MS = 100;
/** The flooder ignores Retry-After, but must not take all of this machine's processor. */
const PAUSE_AFTER_REFUSAL_MS = 500;

/** Sends reports to `url` for `ms`, and gives the answers of the `polite` keys and of the `flooder`, if there is one. */
export async function sendTraffic(url, ms, { polite, flooder }) {
  const agent = new Agent({ keepAlive: true });
  const endsAt = performance.now() + ms;
  async function askForReport(key) {
    const request = get(`${url}/reports`, { agent, headers: { 'x-api-key': key } });
    const [response] = await once(request, 'response');
    await once(response.resume(), 'end');
    return response.statusCode === 200;
  }
  async function keepSending(key, pauseMs, place) {
    // Some systems drop connections that are opened all at once.
    await sleep(place);
    const answers = [];
    while (performance.now() < endsAt) {
      const sentAt = performance.now();
      const isServed = await askForReport(key).catch(() => false);
      answers.push({ isServed, ms: performance.now() - sentAt });
      await sleep(isServed ? pauseMs : PAUSE_AFTER_REFUSAL_MS);
    }
    return answers;
  }
  const answersOf = async (keys, pauseMs) =>
    (await Promise.all(keys.map((key, i) => keepSending(key, pauseMs, i)))).flat();
  const [flooded, others] = await Promise.all([
    answersOf(flooder ? Array(FLOOD_CONNECTIONS).fill(flooder) : [], 0),
    answersOf(polite, POLITE_PAUSE_MS),
  ]);
  agent.destroy();
  return { flooder: flooded, polite: others };
}

/** As in `40 of 40 served, in 25 ms`, where the time is the median of those served. */
export function summaryOf(answers) {
  const times = answers.flatMap(({ isServed, ms }) => (isServed ? ms : [])).sort((a, b) => a - b);
  const median = times.length > 0 ? `, in ${Math.round(times[times.length >> 1])} ms` : '';
  return `${times.length} of ${answers.length} served${median}`;
}
