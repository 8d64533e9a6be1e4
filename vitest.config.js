import { defineConfig } from 'vitest/config';
import { filesThatStartPrograms } from './scripts/quick-tests.js';

// These need programs that Debian lacks. `npm run test:envoy` runs them.
const PEERS = 'test/peers/**';
// These also need a model and a network of their own. `npm run test:llm` runs them.
const LLM_PEERS = 'test/peers/llm/**';

function excludedIn(mode) {
  if (mode === 'llm') return ['**/node_modules/**'];
  if (mode === 'peers') return [LLM_PEERS];
  return mode === 'quick' ? [PEERS, ...filesThatStartPrograms()] : [PEERS];
}

export default defineConfig(({ mode }) => ({
  // package.json maps this into dist/, and most tests need no build.
  resolve: { alias: { '#sha256': '/src/core/sha256-node.ts' } },
  test: {
    include: [mode === 'llm' ? `${LLM_PEERS}/*.test.js` : 'test/**/*.test.js'],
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
