import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { loadPolicy } from '../../../src/config/load.ts';
import { Gateway } from '../../../src/fronts/gateway/gateway.ts';
import { memoryStore } from '../../../src/index.ts';
import { describeFinding } from '../../../src/tools/import/findings.ts';
import { importPolicy } from '../../../src/tools/import/index.ts';
import { HttpServer } from '../../../src/transport/server.ts';
import { policyFile, tempFolder } from '../../support/files.js';

/** Imports the first of some files, and checks that the policy loads. */
export async function imported(source, files) {
  const named = typeof files === 'string' ? { [source]: files } : files;
  const folder = tempFolder(named);
  const { policy: text, findings } = await importPolicy(
    source,
    join(folder, Object.keys(named)[0]),
  );
  const told = (isLoss) =>
    findings
      .filter((finding) => finding.isLoss === isLoss)
      .map((finding) => describeFinding(finding).replaceAll(`${folder}/`, ''));
  const config = await loadPolicy(policyFile(text));
  return { text, policy: parse(text), config, losses: told(true), notes: told(false) };
}

/** A gateway on a clock that stands still, so that no window ends during a test. */
export async function gatewayFor(config) {
  const gateway = new Gateway(config, memoryStore({ clock: () => 1_900_000_000_000 }), {});
  const server = new HttpServer(undefined, gateway.handle.bind(gateway), {});
  onTestFinished(() => server.drain(0).then(() => gateway.close()));
  return server.listen({ host: '127.0.0.1', port: 0 });
}
