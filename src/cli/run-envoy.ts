import { SetupError } from '../core/setup-error.ts';
import { FolderSource } from '../fronts/envoy/rules/folder-source.ts';
import { Limits } from '../fronts/envoy/rules/limits.ts';
import { readSettings } from '../fronts/envoy/settings.ts';
import { createLogger } from '../observe/log.ts';
import { EnvoyServer } from '../server/envoy-server.ts';
import { exitDespiteExporters } from './exit.ts';
import { nextStopSignal } from './signals.ts';
import { disablePretenuring } from './v8-tuning.ts';

export async function checkEnvoy(): Promise<void> {
  const { rules, xds, calendarMonths } = readSettings(process.env);
  if (xds) {
    console.log(`the environment is valid, and the rules come from ${xds.target.authority}`);
    return;
  }
  const domains = await new FolderSource(rules, new Limits(calendarMonths)).load();
  if (domains.size === 0) throw new SetupError([`${rules.folder} has no rule files`]);
  console.log(`${rules.folder} is valid, with the domains: ${[...domains.keys()].join(', ')}`);
}

export async function runEnvoy(): Promise<void> {
  disablePretenuring();
  const settings = readSettings(process.env);
  const log = createLogger(settings.logLevel);
  const server = new EnvoyServer(settings, log);
  const stopSignal = nextStopSignal(['SIGTERM', 'SIGINT', 'SIGHUP']);
  try {
    if (await server.start(stopSignal)) log.info({ signal: await stopSignal }, 'draining');
  } finally {
    await server.stop();
    if (settings.tracing) exitDespiteExporters();
  }
}
