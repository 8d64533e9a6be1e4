// Keeps a middleware's policy as new as its file.

import { resolve } from 'node:path';
import { OneAtATime } from '../core/one-at-a-time.ts';
import type { Config } from './config.ts';
import { loadPolicy } from './load.ts';
import { stampOf, watchStamp } from './watch.ts';

type Listener = () => void;

/** The file is watched only while something listens. */
export class PolicyFile {
  private readonly listeners = new Set<Listener>();
  private stopWatching: (() => void) | undefined = undefined;
  private readonly reloads = new OneAtATime();

  static async open(file: string): Promise<PolicyFile> {
    // The stamp comes first, so that a change during the reading is not missed.
    const stamp = await stampOf(file);
    return new PolicyFile(resolve(file), stamp, await loadPolicy(file, {}, undefined, 'app'));
  }

  private constructor(
    private readonly path: string,
    private stamp: string,
    public config: Config,
  ) {}

  /** Calls the listener when `config` has changed. Gives a function that stops that. */
  watch(listener: Listener): () => void {
    this.listeners.add(listener);
    this.stopWatching ??= watchStamp(
      () => stampOf(this.path),
      this.stamp,
      () => this.reloads.run(() => this.reload()),
    );
    return () => {
      this.listeners.delete(listener);
      if (this.listeners.size > 0) return;
      this.stopWatching?.();
      this.stopWatching = undefined;
    };
  }

  private async reload(): Promise<void> {
    const { path, config: earlier } = this;
    this.stamp = await stampOf(path);
    const config = await loadPolicy(path, {}, undefined, 'app').catch((error) => this.warn(error));
    if (!config) return;
    if (storeSettingsOf(config) !== storeSettingsOf(earlier))
      console.warn(`weirgate: ${path}: a change to store or maxKeys needs a restart`);
    this.config = config;
    for (const listener of this.listeners) {
      try {
        listener();
      } catch (error) {
        this.warn(error as Error);
      }
    }
  }

  private warn({ message }: Error): void {
    console.warn(`weirgate: ${this.path} has changed, but the running policy stays:\n${message}`);
  }
}

const storeSettingsOf = ({ store, maxKeys }: Config): string => JSON.stringify([store, maxKeys]);
