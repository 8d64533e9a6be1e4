// The scenes of the simulation, each with the figures that it must meet. simulation.js has the defaults.

const FLOOD = { goodput: 0.88, politeSuccess: 0.995, p99Ratio: 1.7 };
const FRAGILE_FLOOD = { ...FLOOD, goodput: 0.8 };
const POLITE = { politeSuccess: 0.98 };
const UNHARMED = { politeSuccess: 0.999 };

const fragile = { cores: true, contention: 0.5 };
const halvesThenDoubles = {
  load: 0.3,
  end: 180,
  changes: [
    [60, { workers: 16 }],
    [120, { workers: 64 }],
  ],
};
const calm = { flooders: [], politeFrom: 0, from: 20 };
const slowsForGood = { ...calm, load: 0.7, changes: [[40, { extraMs: 160 }]] };
const slow = { meanMs: 4000, patienceMs: 120_000, floodAt: 600, from: 800, end: 1600 };

export const SCENES = {
  flood: [{}, FLOOD],
  'flood, constant work': [{ work: 'constant' }, FLOOD],
  'flood, mixed work': [{ work: 'mixed' }, FLOOD],
  'flood, shared cores': [{ cores: true }, FLOOD],
  'flood, fragile': [fragile, FRAGILE_FLOOD],
  'flood, from the start': [{ floodAt: 0, from: 20 }, FLOOD],
  'flood, 4 gateways': [{ gateways: 4 }, FLOOD],
  'flood, 4 gateways, mixed work': [{ gateways: 4, work: 'mixed' }, FLOOD],
  'flood, 4 gateways, fragile': [{ gateways: 4, ...fragile }, FRAGILE_FLOOD],
  'flood, 4 gateways, at one of them': [
    { gateways: 4, flooders: [{ load: 10, isPinned: true }] },
    FLOOD,
  ],
  'flood, 4 gateways, clocks 50 ms off': [{ gateways: 4, skewMs: 50 }, FLOOD],
  'flood, 4 gateways, clocks unrelated': [{ gateways: 4, skewMs: 1e5 }, POLITE],
  'flood, 4 s requests': [slow, { ...FLOOD, settling: 90 }],
  'flood, 4 s requests, 80% load before': [
    { ...slow, load: 0.8 },
    { ...FLOOD, settling: 90 },
  ],
  'flood, very slow requests': [{ flooders: [{ load: 10, workMs: 5000 }], patienceMs: 20_000 }, {}],
  'flood, slow requests': [{ flooders: [{ load: 10, workMs: 1000 }] }, POLITE],
  'flood, 4 workers': [{ workers: 4, load: 0.3 }, FLOOD],
  'flood, 4 workers, from the start': [
    { workers: 4, meanMs: 20, load: 0.3, floodAt: 0, flooders: [{ clients: 400, retryMs: 10 }] },
    FLOOD,
  ],
  'flood, 512 workers': [{ workers: 512, meanMs: 400, patienceMs: 20_000 }, FLOOD],
  'flood, 15% hang': [{ hanging: 0.15 }, POLITE],
  'flood, upstream answers 503': [{ rejectsWhenBusy: true }, { goodput: 0.8, politeSuccess: 0.95 }],
  'flood, 8 small servers': [{ servers: 8 }, POLITE],
  'flood, then latency rises': [{ changes: [[60, { extraMs: 160 }]] }, {}],
  'flood, 200 keys': [{ flooders: [{ load: 10, keys: 200 }] }, {}],
  'load of 102%': [{ flooders: [{ load: 0.52 }] }, FLOOD],
  'capacity halves, then doubles twice': [halvesThenDoubles, { settling: 10 }],
  'the same, 4 gateways': [{ ...halvesThenDoubles, gateways: 4 }, { settling: 30 }],
  'the same, fragile': [{ ...halvesThenDoubles, ...fragile }, POLITE],
  'capacity falls to 2, with timeouts': [
    {
      load: 0.02,
      upstreamTimeoutMs: 500,
      from: 80,
      politeFrom: 80,
      changes: [[40, { workers: 2 }]],
    },
    POLITE,
  ],
  'flooder retries at once': [{ flooders: [{ clients: 200, retryMs: 10 }] }, POLITE],
  'flooder gives up after 250 ms': [{ flooders: [{ load: 10, patienceMs: 250 }] }, POLITE],
  'flooders of weights 4 and 1': [
    { flooders: [{ load: 5, weight: 4 }, { load: 5 }] },
    { firstShare: 0.8 },
  ],
  'a slow and a fast flooder': [
    {
      flooders: [
        { load: 2, workMs: 400 },
        { load: 2, workMs: 10 },
      ],
    },
    { firstShare: 0.5 },
  ],
  'calm, 80% load': [{ ...calm, load: 0.8 }, UNHARMED],
  'calm, 90% load': [{ ...calm, load: 0.9 }, UNHARMED],
  'calm, mixed work': [{ ...calm, load: 0.7, work: 'mixed' }, UNHARMED],
  'calm, 4 gateways': [{ ...calm, load: 0.8, gateways: 4 }, UNHARMED],
  'calm, 4 s requests': [{ ...slow, ...calm, load: 0.8 }, UNHARMED],
  'calm, 15% hang': [{ ...calm, hanging: 0.15 }, UNHARMED],
  'calm, latency rises 5 times': [slowsForGood, UNHARMED],
  'the same, 4 gateways, calm': [{ ...slowsForGood, gateways: 4 }, UNHARMED],
  'the same, mixed work': [{ ...slowsForGood, work: 'mixed' }, UNHARMED],
  'calm, load jumps from 3% to 80%': [
    { ...calm, workers: 256, meanMs: 100, load: 0.03, changes: [[60, { load: 0.8 }]] },
    UNHARMED,
  ],
  'calm, bursts of 400': [
    { ...calm, load: 0.3, changes: [30, 50, 70, 90].map((at) => [at, { burst: 400 }]) },
    UNHARMED,
  ],
  'calm, after a flood': [
    {
      changes: [
        [50, { isFlooded: false }],
        [70, { load: 0.8 }],
      ],
      politeFrom: 55,
    },
    UNHARMED,
  ],
  'calm, after a stall of 15 s': [
    {
      ...calm,
      changes: [
        [30, { extraMs: 5000 }],
        [45, { extraMs: 1 }],
      ],
      politeFrom: 52,
      from: 52,
    },
    UNHARMED,
  ],
};

/** The names of the figures that a result misses. */
export function missesOf(
  result,
  { goodput = 0, politeSuccess = 0, p99Ratio, settling, firstShare },
) {
  const met = {
    goodput: result.goodput >= goodput,
    politeSuccess: result.politeSuccess >= politeSuccess,
    p99Ratio: p99Ratio === undefined || result.p99Ratio <= p99Ratio,
    settling: settling === undefined || result.settling.every((seconds) => seconds <= settling),
    // Within 10% of each flooder's share.
    firstShare:
      firstShare === undefined ||
      Math.abs(result.firstShare - firstShare) <= 0.1 * Math.min(firstShare, 1 - firstShare),
  };
  return Object.keys(met).filter((name) => !met[name]);
}

export function meanOf(results) {
  const mean = (pick) => results.reduce((sum, result) => sum + pick(result), 0) / results.length;
  const entries = Object.entries(results[0]).map(([name, first]) => [
    name,
    Array.isArray(first)
      ? first.map((_, i) => mean((result) => result[name][i]))
      : mean((result) => result[name]),
  ]);
  return Object.fromEntries(entries);
}
