import { hash } from 'node:crypto';
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { basename, dirname, join, parse, resolve } from 'node:path';

/** The value of `state` that keeps nothing on disk. */
export const NO_STATE = 'none';

/** Where a node keeps its state, or undefined for nowhere. The folder need not exist yet. */
export function stateFolderOf(
  setting: string | undefined,
  policyFile: string | undefined,
  userStateDirectory: string | undefined,
): string | undefined {
  if (setting === NO_STATE) return undefined;
  // A policy that comes through a pipe has nothing to be beside.
  const isFile = policyFile && statSync(policyFile, { throwIfNoEntry: false })?.isFile();
  const { dir, name } = parse(resolve(isFile ? policyFile : 'weirgate'));
  if (setting !== undefined) return resolve(dir, setting);

  const usual = join(dir, `${name}.state`);
  if (userStateDirectory === undefined) return usual;
  const uniqueName = `${hash('sha256', usual).slice(0, 12)}-${basename(usual)}`;
  const fallback = join(userStateDirectory, 'weirgate', uniqueName);
  // Moving away from a folder that exists would forget its usage, so a wrong owner is an error.
  if (existsSync(usual)) return writeFault(usual) === 'EROFS' ? fallback : usual;
  return existsSync(fallback) || writeFault(dirname(usual)) ? fallback : usual;
}

function writeFault(folder: string): string | undefined {
  try {
    accessSync(folder, constants.W_OK);
    return undefined;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code;
  }
}
