/** A fault of the state folder. Its message names the folder, and says what to do. */
export class StateError extends Error {
  override readonly name = 'StateError';
}

export class FolderInUseError extends StateError {}

export const damaged = (folder: string, how: string): StateError =>
  new StateError(
    `${folder} is damaged (${how}): restore it from a backup, or move it away to start without it`,
  );

export const tooNew = (folder: string, format: number): StateError =>
  new StateError(
    `${folder} has format ${format}, from a later version of Weirgate: run that version, or choose another folder`,
  );

export const inUse = (folder: string): StateError =>
  new FolderInUseError(
    `${folder} is in use by another process: stop that one, or give each its own folder`,
  );

export const unwritable = (folder: string, cause: unknown): StateError =>
  new StateError(
    `${folder} cannot be written (${(cause as Error).message}): mend that, or choose another folder`,
  );

/** lmdb is an optional dependency, so that the library installs where it does not. */
export const withoutLmdb =
  (folder: string) =>
  (cause: Error): never => {
    throw new StateError(
      `${folder} needs the package lmdb (${cause.message}): install Weirgate with its optional dependencies, or set state to none`,
    );
  };
