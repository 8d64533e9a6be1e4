import { readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { readText } from '../../../config/load.ts';
import { describeFileFault } from '../../../config/problems.ts';
import { stampOf, watchStamp } from '../../../config/watch.ts';
import { OneAtATime } from '../../../core/one-at-a-time.ts';
import { SetupError } from '../../../core/setup-error.ts';
import type { Limits } from './limits.ts';
import type { Level, RuleListener, RuleSource, Rules } from './rule.ts';
import { readRuleFile } from './rule-file.ts';

export interface FolderOptions {
  readonly root: string;
  readonly folder: string;
  /** Whether to reload only when `root` is replaced, and not on changes in the folder. */
  readonly watchRoot: boolean;
  readonly ignoreDotFiles: boolean;
  readonly mergeDomains: boolean;
  readonly quotaMode: boolean;
}

/** The rules in every file under a folder. */
export class FolderSource implements RuleSource {
  close = (): void => {};
  private loadedStamp = '';

  constructor(
    private readonly options: FolderOptions,
    private readonly limits: Limits,
  ) {}

  async load(): Promise<Rules> {
    const { folder } = this.options;
    this.loadedStamp = await this.stamp();
    const files = await this.filesIn(folder).catch((error) => {
      throw new SetupError([`cannot read the rules in ${folder}: ${describeFileFault(error)}`]);
    });
    const context = { ...this.options, limits: this.limits, domains: new Map<string, Level>() };
    const problems: string[][] = [];
    for (const file of files) {
      const read = (text: string): Promise<string[]> => readRuleFile(file, text, context);
      problems.push(await readText(file).then(read, (error: Error) => [error.message]));
    }
    if (problems.flat().length > 0) throw new SetupError(problems.flat());
    return context.domains;
  }

  async follow(listener: RuleListener, mayBeEmpty: boolean): Promise<void> {
    const load = async (): Promise<void> => listener.loaded(await this.load());
    const reload = (): Promise<void> => load().catch((error) => listener.rejected(error));
    await (mayBeEmpty ? reload() : load());
    const reloads = new OneAtATime();
    this.close = watchStamp(
      () => this.stamp(),
      this.loadedStamp,
      () => reloads.run(reload),
    );
  }

  private async stamp(): Promise<string> {
    const { root, folder, watchRoot } = this.options;
    try {
      if (watchRoot) return `${await realpath(root)} ${(await stat(root)).ino}`;
      const files = await this.filesIn(folder);
      return JSON.stringify([files, await Promise.all(files.map(stampOf))]);
    } catch {
      return 'unreadable';
    }
  }

  private async filesIn(folder: string): Promise<string[]> {
    // A Kubernetes mount keeps the real files in folders named `..`something, and links to them.
    const hidden = this.options.ignoreDotFiles ? '.' : '..';
    const entries = (await readdir(folder, { withFileTypes: true })).filter(
      ({ name }) => !name.startsWith(hidden),
    );
    const files: string[] = [];
    for (const entry of entries) {
      const path = join(folder, entry.name);
      const target = entry.isSymbolicLink() ? await stat(path).catch(() => undefined) : entry;
      if (target?.isFile()) files.push(path);
      else if (target?.isDirectory() && !(await this.leadsBack(folder, path)))
        files.push(...(await this.filesIn(path)));
    }
    return files.sort();
  }

  private async leadsBack(folder: string, path: string): Promise<boolean> {
    return `${await realpath(folder)}/`.startsWith(`${await realpath(path)}/`);
  }
}
