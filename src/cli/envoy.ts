import { Command } from 'commander';

export const envoy = new Command('envoy')
  .description("run Envoy's rate limit service, configured as envoyproxy/ratelimit is")
  .option('--check', 'check the environment and the rules, and exit')
  .action(async ({ check }: { check?: boolean }) => {
    // The other commands need none of gRPC.
    const { checkEnvoy, runEnvoy } = await import('./run-envoy.ts');
    await (check ? checkEnvoy() : runEnvoy());
  });
