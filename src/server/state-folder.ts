import { hash } from 'node:crypto';
import { accessSync, constants, existsSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, isAbsolute, join, parse, resolve } from 'node:path';

const NONE = 'none';

/** The setting that the flag or the environment puts in place of the policy's, if either does. */
export function stateOverride(flag: string | undefined): { state?: string } {
  const state = flag || process.env.WEIRGATE_STATE;
  if (!state) return {};
  return { state: state === NONE ? NONE : resolve(state) };
}

/** Where a node keeps its state, or undefined for nowhere. The folder need not exist yet. */
export function stateFolderOf(
  setting: string | undefined,
  policyFile: string | undefined,
): string | undefined {
  if (setting === NONE) return undefined;
  // A policy that comes through a pipe has nothing to be beside.
  const isFile = policyFile && statSync(policyFile, { throwIfNoEntry: false })?.isFile();
  const { dir, name } = parse(resolve(isFile ? policyFile : 'weirgate'));
  if (setting !== undefined) return resolve(dir, setting);

  const usual = join(dir, `${name}.state`);
  const fallback = inUserStateDirectory(usual);
  if (fallback === undefined) return usual;
  // Moving away from a folder that exists would forget its usage, so a wrong owner is an error.
  if (existsSync(usual)) return writeFault(usual) === 'EROFS' ? fallback : usual;
  return existsSync(fallback) || writeFault(dirname(usual)) ? fallback : usual;
}

function inUserStateDirectory(usual: string): string | undefined {
  const directory = userStateDirectory();
  const name = `${hash('sha256', usual).slice(0, 12)}-${basename(usual)}`;
  return directory && join(directory, 'weirgate', name);
}

function userStateDirectory(): string | undefined {
  const named = process.env.XDG_STATE_HOME || process.env.LOCALAPPDATA;
  if (named && isAbsolute(named)) return named;
  try {
    return join(homedir(), '.local', 'state');
  } catch {
    // A container's user may have no home.
    return undefined;
  }
}

function writeFault(folder: string): string | undefined {
  try {
    accessSync(folder, constants.W_OK);
    return undefined;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code;
  }
}
