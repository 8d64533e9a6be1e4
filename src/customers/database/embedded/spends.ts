//   spends/KIND:NAME␁LIMIT␁ORIGIN    the credits that a customer has spent

import { type KeyValues, under } from '../../../stores/disk/key-values.ts';
import { placeOfSpend, type SpendStore, type StoredSpend } from '../../billing/spends.ts';
import { SEPARATOR } from '../../usage/rows.ts';
import type { Folder, Put } from './folder.ts';

/** More quotas and origins than any customer has. */
const MOST_OF_ONE = 10_000;

const keyOf = (spend: StoredSpend): string => `spends/${placeOfSpend(spend)}`;
const storedAs = (records: KeyValues, spend: StoredSpend): StoredSpend | undefined =>
  records.get<StoredSpend>(keyOf(spend))?.value;

export const addSpends = (records: KeyValues, spends: readonly StoredSpend[]): Put[] =>
  spends.map((spend) => [
    keyOf(spend),
    { ...spend, spent: spend.spent + (storedAs(records, spend)?.spent ?? 0) },
  ]);

export class EmbeddedSpends implements SpendStore {
  constructor(private readonly folder: Folder) {}

  async of(customers: readonly string[]): Promise<StoredSpend[]> {
    const records = await this.folder.existing();
    return customers
      .flatMap(
        (customer) =>
          records?.range<StoredSpend>(...under(`spends/${customer}${SEPARATOR}`), MOST_OF_ONE) ??
          [],
      )
      .map(({ value }) => value);
  }

  all(): AsyncIterable<StoredSpend[]> {
    return this.folder.values(...under('spends/'));
  }

  merge(spends: readonly StoredSpend[]): Promise<number> {
    const rankOf = ({ origin, version, spent }: StoredSpend): number =>
      origin === '' ? spent : version;
    return this.folder.write(async (records) => {
      const newer = spends.filter((spend) => {
        const stored = storedAs(records, spend);
        return stored === undefined || rankOf(spend) > rankOf(stored);
      });
      await records.put(newer.map((spend) => [keyOf(spend), spend]));
      return newer.length;
    });
  }
}
