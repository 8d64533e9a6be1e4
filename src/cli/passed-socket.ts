import { SetupError } from '../core/setup-error.ts';
import type { PassedSocket } from '../transport/listen.ts';

const FIRST_PASSED_DESCRIPTOR = 3;

/** The socket that systemd has passed to the process `pid`, as sd_listen_fds(3) describes. */
export function passedSocketOf(pid: number): PassedSocket | undefined {
  const { LISTEN_PID, LISTEN_FDS = '0' } = process.env;
  if (LISTEN_PID !== String(pid) || LISTEN_FDS === '0') return undefined;
  if (LISTEN_FDS === '1') return { fd: FIRST_PASSED_DESCRIPTOR };
  throw new SetupError([
    `systemd passed ${LISTEN_FDS} sockets, and the gateway takes one: keep one ListenStream`,
  ]);
}
