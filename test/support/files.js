import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export const readProjectFile = (name) => readFileSync(join(ROOT, name), 'utf8');

// A busy disk can take over a minute to remove a node_modules.
const REMOVAL_TIMEOUT = 300_000;

/** A folder of these files, removed after the test. */
export function tempFolder(files = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'weirgate-'));
  onTestFinished(() => rm(folder, { recursive: true, force: true }), REMOVAL_TIMEOUT);
  for (const [name, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), contents);
  }
  return folder;
}

export const policyFile = (contents) =>
  join(tempFolder({ 'policy.yaml': contents }), 'policy.yaml');

const NEW_KEYS = { ec: 'ec -pkeyopt ec_paramgen_curve:P-256', rsa: 'rsa:2048' };

/** A self-signed certificate: its PEM text, and its files. */
export function certificate(names = 'DNS:localhost,IP:127.0.0.1', keyType = 'ec') {
  const folder = tempFolder();
  const [certFile, keyFile] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const request = `req -x509 -nodes -days 2 -newkey ${NEW_KEYS[keyType]}`;
  const output = [
    '-subj',
    `/CN=${names.replace(/\W/g, '-')}`,
    '-addext',
    `subjectAltName=${names}`,
    '-out',
    certFile,
    '-keyout',
    keyFile,
  ];
  execFileSync('openssl', [...request.split(' '), ...output], { stdio: 'ignore' });
  const [cert, key] = [certFile, keyFile].map((file) => readFileSync(file, 'utf8'));
  return { cert, key, certFile, keyFile };
}
