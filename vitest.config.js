import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';
import { filesThatStartPrograms } from './scripts/quick-tests.js';

// These need programs that Debian lacks. `npm run test:envoy` runs them.
const PEERS = 'test/peers/**';
// These also need a model and a network of their own. `npm run test:llm` runs them.
const LLM_PEERS = 'test/peers/llm/**';

/** These take a minute or more. One that started last would leave the other workers idle. */
const LONGEST = /(package|kill|outage|docs|events|mistakes|slow-limits|dashboard-fleet)\.test/;

class LongestFirst extends BaseSequencer {
  async sort(files) {
    const isLong = ({ moduleId }) => LONGEST.test(moduleId);
    const [long, rest] = [
      files.filter(isLong),
      await super.sort(files.filter((file) => !isLong(file))),
    ];
    // Spread out, since several at once would starve each other.
    return rest
      .flatMap((file, i) => (i % 6 === 0 ? [...long.splice(0, 1), file] : file))
      .concat(long);
  }
}

function excludedIn(mode) {
  if (mode === 'llm') return ['**/node_modules/**'];
  if (mode === 'peers') return [LLM_PEERS];
  return mode === 'quick' ? [PEERS, ...filesThatStartPrograms()] : [PEERS];
}

/**
 * The npm scripts build first, so their tests load dist/ through Node itself, which is far quicker
 * than compiling src/ in each worker. A plain `npx vitest` reads the source.
 */
const TO_BUILT = {
  find: /^(?:\.\.\/)+src\/(?!admin\/dashboard\/)(.*)\.ts$/,
  replacement: '/dist/$1.js',
};
// package.json maps this into dist/, and most tests need no build.
const TO_SOURCE = { find: '#sha256', replacement: '/src/core/sha256-node.ts' };

export default defineConfig(({ mode }) => ({
  resolve: { alias: [mode === 'test' ? TO_SOURCE : TO_BUILT] },
  test: {
    include: [mode === 'llm' ? `${LLM_PEERS}/*.test.js` : 'test/**/*.test.js'],
    exclude: excludedIn(mode),
    server: { deps: { external: [/\/dist\//] } },
    // Tests mostly wait for real servers, so four at a time are quickest even on two cores.
    maxWorkers: 4,
    sequence: { sequencer: LongestFirst },
    // These bound a hang. No test asserts on speed.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000, interval: 20 } },
    execArgv: ['--expose-gc'],
    env: {
      // The tests keep every core busy, so V8's helper threads would only wait for each other.
      NODE_OPTIONS: '--v8-pool-size=1',
      // Node takes twice as long to start with a machine's extra certificates, which only npm needs.
      NODE_EXTRA_CA_CERTS: '',
      REGISTRY_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS ?? '',
    },
  },
}));
