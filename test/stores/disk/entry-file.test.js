import { expect, test } from 'vitest';
import { MemoryRecords } from '../../../src/customers/database/embedded/memory-records.ts';
import { EntryFile } from '../../../src/stores/disk/entry-file.ts';
import { seededDraws } from '../../support/random.js';

test.each([1, 2, 3])(
  'with seed %i, the latest version of each entry is read first, however it was packed',
  async (seed) => {
    const [draw, records, file] = [seededDraws(seed), new MemoryRecords(), new EntryFile('map')];
    const latest = new Map();
    const isOutdated = ({ id, version }) => latest.get(id).version > version;
    for (let version = 1; version <= 60; version++) {
      const ids = new Set(Array.from({ length: draw(3) ? 30 : 400 }, () => draw(1500)));
      const entries = [...ids].map((id) => ({
        id: `${id}`,
        version,
        keepUntil: id % 10 ? 0 : 1,
        text: draw(5) ? 'text' : '',
      }));
      await file.write(records, entries);
      for (const entry of entries) latest.set(entry.id, entry);
      if (draw(10) === 0) await file.pack(records, isOutdated);
    }
    await file.pack(records, isOutdated);

    const read = [];
    for await (const page of new EntryFile('map').read(records)) read.push(...page);
    expect(new Map(read.toReversed().map((entry) => [entry.id, entry]))).toEqual(latest);
    expect(read.length, 'entries on disk').toBeLessThan(2.5 * latest.size);
    expect(records.range('map/', 'map0', 2000).length, 'loose entries').toBeLessThan(
      latest.size / 5,
    );
  },
);
