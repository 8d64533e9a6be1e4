import { Command } from 'commander';
import type { Place } from '../config/load.ts';
import { loadOfflinePolicy } from '../config/offline-policy.ts';
import { counted } from '../tools/replay/report/words.ts';
import { placeOption } from './place-option.ts';

export const test = new Command('test')
  .description('play requests at stated times, and compare the answers with those expected')
  .argument('<policy>', 'a YAML policy file')
  .argument('<cases>', 'a YAML file of cases')
  .addOption(placeOption())
  .action(async (policyFile: string, casesFile: string, { at }: { at: Place }) => {
    // Loaded here, so that a gateway does not carry the test runner.
    const { testPolicy } = await import('../tools/test/run.ts');
    const policy = await loadOfflinePolicy(policyFile, at, { withTimeouts: true });
    const results = await testPolicy(policy, casesFile);
    for (const { name, differences } of results) {
      console.log(`${differences.length > 0 ? 'FAIL' : 'ok  '} ${name}`);
      for (const difference of differences) console.log(`     ${difference}`);
    }
    const failed = results.filter(({ differences }) => differences.length > 0).length;
    console.log(`\n${counted(results.length, 'case')}, ${failed} failed`);
    if (failed > 0) process.exitCode = 1;
  });
