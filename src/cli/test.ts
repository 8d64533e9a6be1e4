import { Command } from 'commander';
import { loadOfflinePolicy } from '../tools/replay/offline-policy.ts';
import { counted } from '../tools/replay/report/words.ts';
import { testPolicy } from '../tools/test/run.ts';

export const test = new Command('test')
  .description('play requests at stated times, and compare the answers with those expected')
  .argument('<policy>', 'a YAML policy file')
  .argument('<cases>', 'a YAML file of cases')
  .action(async (policyFile: string, casesFile: string) => {
    const results = await testPolicy(await loadOfflinePolicy(policyFile), casesFile);
    for (const { name, differences } of results) {
      console.log(`${differences.length > 0 ? 'FAIL' : 'ok  '} ${name}`);
      for (const difference of differences) console.log(`     ${difference}`);
    }
    const failed = results.filter(({ differences }) => differences.length > 0).length;
    console.log(`\n${counted(results.length, 'case')}, ${failed} failed`);
    if (failed > 0) process.exitCode = 1;
  });
