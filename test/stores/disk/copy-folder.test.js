import { symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { tempFolder } from '../../support/files.js';

// Only the build has the program that checks a folder.
const { CopyFolder } = createRequire(import.meta.url)('../../../dist/stores/disk/copy-folder.js');

function copyIn(folder) {
  const copy = new CopyFolder(folder, expect.fail);
  let closing;
  const close = () => (closing ??= copy.close());
  onTestFinished(close);
  return {
    close,
    write: async (value) => (await copy.made()).put([['note', value]]),
    read: async () => (await copy.existing()).get('note')?.value,
    async abandoned() {
      const notes = [];
      await copy.visitAbandoned(async (records) => notes.push(records.get('note').value));
      return notes;
    },
  };
}

test('a search for abandoned copies leaves its own alone, which keeps what is written later', async () => {
  const folder = tempFolder();
  const copy = copyIn(folder);
  await copy.write('before');
  expect(await copy.abandoned()).toEqual([]);
  await copy.write('after');
  await copy.close();
  expect(await copyIn(folder).read()).toBe('after');
});

test('a copy is visited once nobody has it open, by whatever path', async () => {
  const [folder, link] = [tempFolder(), join(tempFolder(), 'link')];
  symlinkSync(folder, link);
  const [first, second] = [copyIn(folder), copyIn(link)];
  await first.write('first');
  await second.write('second');
  expect(await first.abandoned()).toEqual([]);
  await second.close();
  expect(await first.abandoned()).toEqual(['second']);
  expect(await first.abandoned(), 'while it is unchanged').toEqual([]);
});
