// Usage: node victim.js FOLDER [eager]
// Prints the least and the most that its keys have used, and then charges all of them in beats
// of 10 ms until it is killed. An eager one saves without pause, so that kills fall within commits.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineLimit } from '../../../dist/algorithms/define-limit.js';
import { readLimitOptions } from '../../../dist/algorithms/limit-options.js';
import { DiskStore } from '../../../dist/stores/disk/disk-store.js';

const [folder, eager] = process.argv.slice(2);
const CAPACITY = 1e9;
const [bucket, log] = [
  { rate: '1/365d', burst: CAPACITY },
  { rate: `${CAPACITY}/day`, algorithm: 'sliding-log' },
].map((options) => defineLimit('test', readLimitOptions(options)));
const accounts = Array.from({ length: 700 }, (_, n) => ({
  limit: n % 300 ? bucket : log,
  key: `key${n}`,
}));
const tell = (news) => console.log(JSON.stringify(news));

const store = new DiskStore(folder, undefined, { opened() {}, failed: console.error });
store.declare([bucket, log]);
await store.ready();

const used = accounts.map((account) => CAPACITY - store.peek([{ ...account, cost: 0 }]).remaining);
const [least, most] = [Math.min(...used), Math.max(...used)];
store.adjust(accounts.map((account, i) => ({ ...account, cost: most - used[i] })));
await store.save();
tell({ least, most });

for (let beat = most + 1; ; beat++) {
  tell({ beat });
  for (const account of accounts) store.consume([{ ...account, cost: 1 }]);
  if (eager) store.save().then(() => tell({ saved: beat }));
  await sleep(10);
}
