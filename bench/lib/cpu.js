import { readFileSync } from 'node:fs';

export function cpuSecondsOf(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(' ').slice(13);
  return (Number(user) + Number(system)) / 100;
}
