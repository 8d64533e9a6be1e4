// Splits a streamed answer into its events, for each way in which servers frame them.

import { createParser } from 'eventsource-parser';
import type { Json } from '../llm/api.ts';

// The last event of OpenAI's responses repeats the whole answer, images and all.
export const MAX_EVENT_LENGTH = 2 ** 24;

export interface EventParser {
  push(bytes: Buffer): void;
  /** The answer has ended as it should. */
  end(): void;
}

export type OnEvent = (event: Json) => void;

function tell(data: string, onEvent: OnEvent): void {
  if (!data.trimStart().startsWith('{')) return;
  let event: Json;
  try {
    event = JSON.parse(data);
  } catch {
    // A call whose usage is never found is counted at its end.
    return;
  }
  onEvent(event);
}

export function serverSentEvents(onEvent: OnEvent): EventParser {
  const decoder = new TextDecoder();
  const parser = createParser({
    maxBufferSize: MAX_EVENT_LENGTH,
    onEvent: ({ data }) => tell(data, onEvent),
    onError: ({ type }) => {
      if (type === 'max-buffer-size-exceeded') parser.reset();
    },
  });
  return {
    push: (bytes) => parser.feed(decoder.decode(bytes, { stream: true })),
    // Some servers leave out the last blank line.
    end: () => parser.feed('\n\n'),
  };
}

/** A JSON object on each line, as Ollama streams. */
export function jsonLines(onEvent: OnEvent): EventParser {
  const decoder = new TextDecoder();
  let unfinished = '';
  return {
    push(bytes) {
      const lines = decoder.decode(bytes, { stream: true }).split('\n');
      if (unfinished.length < MAX_EVENT_LENGTH) lines[0] = unfinished + lines[0];
      unfinished = lines.pop() as string;
      for (const line of lines) tell(line, onEvent);
    },
    end: () => tell(unfinished, onEvent),
  };
}

// A frame has its own length, that of its headers and a checksum, then the headers, the payload and another checksum.
const [PRELUDE_BYTES, CHECKSUM_BYTES] = [12, 4];

/** Amazon's binary frames, as Bedrock streams. */
export function amazonFrames(onEvent: OnEvent): EventParser {
  let pieces: Buffer[] = [];
  let [length, needed] = [0, PRELUDE_BYTES];
  return {
    push(bytes) {
      if (needed > MAX_EVENT_LENGTH) return;
      pieces.push(bytes);
      length += bytes.length;
      if (length < needed) return;
      let rest = Buffer.concat(pieces);
      for (;;) {
        needed =
          rest.length < PRELUDE_BYTES
            ? PRELUDE_BYTES
            : Math.max(PRELUDE_BYTES, rest.readUInt32BE(0));
        if (rest.length < needed) break;
        const payloadStart = PRELUDE_BYTES + rest.readUInt32BE(4);
        if (rest.subarray(PRELUDE_BYTES, payloadStart).includes(':exception-type'))
          onEvent({ type: 'error' });
        else tell(rest.toString('utf8', payloadStart, needed - CHECKSUM_BYTES), onEvent);
        rest = rest.subarray(needed);
      }
      [pieces, length] = [[rest], rest.length];
    },
    end() {},
  };
}
