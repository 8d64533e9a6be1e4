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
  .description("print a policy that limits as another gateway's configuration does")
  .addCommand(
    importFrom(
      'nginx',
      'import limit_req and limit_conn',
      'nginx.conf, or a file that it includes',
    ),
  )
  .addCommand(
    importFrom('kong', 'import the rate limiting plugins', 'a declarative file, in YAML or JSON'),
  );
