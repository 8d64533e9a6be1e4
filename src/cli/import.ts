import { Command } from 'commander';
import { describeFinding } from '../tools/import/findings.ts';
import type { Source } from '../tools/import/index.ts';

function importFrom(source: Source, description: string, file: string): Command {
  return new Command(source)
    .description(description)
    .argument('<file>', file)
    .action(async (name: string) => {
      // Loaded here, so that a gateway does not carry the importers.
      const { importPolicy } = await import('../tools/import/index.ts');
      const { policy, findings } = await importPolicy(source, name);
      process.stdout.write(policy);
      for (const finding of findings) console.error(describeFinding(finding));
      if (findings.some(({ isLoss }) => isLoss)) process.exitCode = 1;
    });
}

export const importCommand = new Command('import')
  .description("print a policy with the limits and routes of another gateway's configuration")
  .addCommand(
    importFrom(
      'nginx',
      'import limits, routes and access rules, as in: nginx -T | weirgate import nginx -',
      'the output of nginx -T, or a file of the configuration; - is standard input',
    ),
  )
  .addCommand(
    importFrom('kong', 'import the rate limiting plugins', 'a declarative file, in YAML or JSON'),
  );
