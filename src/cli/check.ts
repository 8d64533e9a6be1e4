import { Command } from 'commander';
import { loadPolicy } from '../config/load.ts';
import { excessesOf, summaryOf, warningsAbout } from '../tools/check/review.ts';

export const check = new Command('check')
  .description('check a policy file, and list everything that is wrong with it')
  .argument('<policy>', 'a YAML policy file')
  .action(async (file: string) => {
    const policy = await loadPolicy(file);
    for (const warning of warningsAbout(policy)) console.error(`${file}: ${warning}`);
    for (const excess of excessesOf(policy)) console.log(`${file}: ${excess}`);
    console.log(`${file} is valid: ${summaryOf(policy)}`);
  });
