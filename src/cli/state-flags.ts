import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';
import { NO_STATE } from '../server/state-folder.ts';

/** The setting that the flag or the environment puts in place of the policy's, if either does. */
export function stateOverride(flag: string | undefined): { state?: string } {
  const state = flag || process.env.WEIRGATE_STATE;
  if (!state) return {};
  return { state: state === NO_STATE ? NO_STATE : resolve(state) };
}

/** The place that the user's system sets aside for programs' state, if there is one. */
export function userStateDirectory(): string | undefined {
  const named = process.env.XDG_STATE_HOME || process.env.LOCALAPPDATA;
  if (named && isAbsolute(named)) return named;
  try {
    return join(homedir(), '.local', 'state');
  } catch {
    // A container's user may have no home.
    return undefined;
  }
}
