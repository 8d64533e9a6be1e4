import { Command } from 'commander';
import { loadPolicy, type Place } from '../config/load.ts';
import { excessesOf, summaryOf, warningsAbout } from '../tools/check/review.ts';
import { placeOption } from './place-option.ts';

export const check = new Command('check')
  .description('check a policy file, and list everything that is wrong with it')
  .argument('<policy>', 'a YAML policy file')
  .addOption(placeOption())
  .action(async (file: string, { at }: { at: Place }) => {
    const policy = await loadPolicy(file, {}, undefined, at);
    for (const warning of warningsAbout(policy, at)) console.error(`${file}: ${warning}`);
    for (const excess of excessesOf(policy)) console.log(`${file}: ${excess}`);
    console.log(`${file} is valid: ${summaryOf(policy, at)}`);
  });
