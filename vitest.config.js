import { defineConfig } from 'vitest/config';
import { filesThatStartPrograms } from './scripts/quick-tests.js';

// These need programs that Debian lacks. `npm run test:envoy` runs them.
const PEERS = 'test/peers/**';

function excludedIn(mode) {
  if (mode === 'peers') return [];
  return mode === 'quick' ? [PEERS, ...filesThatStartPrograms()] : [PEERS];
}

export default defineConfig(({ mode }) => ({
  // package.json maps this into dist/, and most tests need no build.
  resolve: { alias: { '#sha256': '/src/core/sha256-node.ts' } },
  test: {
    include: ['test/**/*.test.js'],
    exclude: excludedIn(mode),
    // Tests mostly wait for real servers, so three at a time are quickest even on two cores.
    maxWorkers: 3,
    // These bound a hang. No test asserts on speed.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
    execArgv: ['--expose-gc'],
  },
}));
