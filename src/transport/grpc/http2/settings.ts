// What the two sides of a connection tell each other of themselves.

import { demand, ErrorCode, MAX_FRAME_BYTES, MAX_WINDOW, Setting, words } from './frames.ts';
import { MAX_HEADER_LIST_BYTES } from './header-blocks.ts';

export const MAX_STREAMS = 1024;
// More than any body that is read whole may have, so only the window of a streamed one needs an update.
export const STREAM_WINDOW = 8 * 2 ** 20;

export const OUR_SETTINGS = Buffer.concat(
  [
    [Setting.maxStreams, MAX_STREAMS],
    [Setting.initialWindow, STREAM_WINDOW],
    [Setting.maxHeaderListSize, MAX_HEADER_LIST_BYTES],
  ].map((setting) => words(...setting).subarray(2)),
);

/** Those of a peer's settings that change what we send. */
interface PeerSettings {
  initialWindow?: number;
  headerTableSize?: number;
}

export function readSettings(payload: Buffer): PeerSettings {
  demand(payload.length % 6 === 0, ErrorCode.frameSize, 'SETTINGS has the wrong size');
  const settings: PeerSettings = {};
  for (let at = 0; at < payload.length; at += 6) {
    const value = payload.readUInt32BE(at + 2);
    switch (payload.readUInt16BE(at)) {
      case Setting.headerTableSize:
        settings.headerTableSize = value;
        break;
      case Setting.enablePush:
        demand(value <= 1, ErrorCode.protocol, 'a bad ENABLE_PUSH');
        break;
      case Setting.maxFrameSize:
        demand(
          value >= MAX_FRAME_BYTES && value < 2 ** 24,
          ErrorCode.protocol,
          'a bad MAX_FRAME_SIZE',
        );
        break;
      case Setting.initialWindow:
        demand(value <= MAX_WINDOW, ErrorCode.flowControl, 'a window is too large');
        settings.initialWindow = value;
    }
  }
  return settings;
}
