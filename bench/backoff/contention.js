// The model of aws-samples/aws-arch-backoff-simulator: clients contend for one versioned row.
import { backoff } from 'weirgate/client';

const [BASE, CAP] = [5, 2000];

// The simulator counts attempts from 1, so its first ceiling is twice its base.
const OPTIONS = {
  'No backoff': { jitter: 'none', baseDelay: 0 },
  Exponential: { jitter: 'none', baseDelay: 2 * BASE },
  'Full jitter': { jitter: 'full', baseDelay: 2 * BASE },
  'Equal jitter': { jitter: 'equal', baseDelay: 2 * BASE },
  'Decorrelated jitter': { jitter: 'decorrelated', baseDelay: BASE },
};

export const VARIANTS = Object.keys(OPTIONS);

/** Every client reads, and then writes until its version was current. Calls are writes. */
export function contend(variant, count, random) {
  const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  const hop = () => Math.abs(10 + 2 * normal());
  const clients = Array.from({ length: count }, () => ({
    delays: backoff({ ...OPTIONS[variant], maxDelay: CAP, random }),
    arrivesAt: hop(),
    read: undefined,
  }));
  let [version, calls, time] = [0, 0, 0];
  while (clients.length > 0) {
    const client = clients.reduce((a, b) => (b.arrivesAt < a.arrivesAt ? b : a));
    if (client.read === undefined) {
      client.read = version;
      client.arrivesAt += hop() + hop();
      continue;
    }
    calls++;
    if (client.read === version) {
      version++;
      time = Math.max(time, client.arrivesAt + hop());
      clients.splice(clients.indexOf(client), 1);
    } else {
      client.read = undefined;
      client.arrivesAt += hop() + client.delays.next().value + hop();
    }
  }
  return { calls, time };
}
