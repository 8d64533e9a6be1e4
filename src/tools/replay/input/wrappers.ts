// Takes off what Docker, Kubernetes and syslog put round a program's lines.

import { objectOf } from './json-format.ts';
import { MAX_LINE_LENGTH } from './text.ts';

interface Content {
  readonly text: string;
  /** Set by a wrapper that cuts a long line into several. */
  readonly stream?: string;
  readonly isPartial?: boolean;
}

/** Gives what it has wrapped, or undefined for a line that is not its own. */
export type Wrapper = (line: string) => Content | undefined;

const STAMP = String.raw`\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d)`;
const CRI = new RegExp(`^${STAMP} (stdout|stderr) ([FP])(?: |$)`);
const DOCKER_PART_BYTES = 16_000;
const COLOUR = String.raw`(?:\x1b\[[\d;]*m)?`;

function prefix(source: string): Wrapper {
  const pattern = new RegExp(`^${source}`);
  return (line) => {
    const [found] = pattern.exec(line) ?? [];
    return found === undefined ? undefined : { text: line.slice(found.length) };
  };
}

const WRAPPERS: Record<string, Wrapper> = {
  "Docker's json-file": (line) => {
    const { log, stream } = objectOf(line) ?? {};
    if (typeof log !== 'string' || typeof stream !== 'string') return undefined;
    const isPartial = !log.endsWith('\n') && Buffer.byteLength(log) >= DOCKER_PART_BYTES;
    return { text: log, stream, isPartial };
  },
  'journalctl -o json': (line) => {
    const { MESSAGE: text } = objectOf(line) ?? {};
    return typeof text === 'string' ? { text } : undefined;
  },
  "a Kubernetes node's files": (line) => {
    const [found, stream, flag] = CRI.exec(line) ?? [];
    if (found === undefined) return undefined;
    return { text: line.slice(found.length), stream, isPartial: flag === 'P' };
  },
  'syslog, RFC 5424': prefix(
    String.raw`(?:\d+ )?<\d+>1 (?:\S+ ){5}(?:-|(?:\[(?:[^\]\\]|\\.)*\])+) `,
  ),
  'syslog, RFC 3164, and journalctl': prefix(
    String.raw`(?:<\d+>)?(?:[A-Z][a-z]{2} +\d\d? [\d:.]{8,}|${STAMP}) (?:\S+ )?[\w./@-]+(?:\[\d+\])?: `,
  ),
  "syslog's priority alone": prefix(String.raw`<\d+>`),
  'docker compose logs': prefix(String.raw`${COLOUR}[\w.@-]+ +\|${COLOUR} ${COLOUR}`),
  'kubectl logs --prefix': prefix(String.raw`\[pod/[^\]]+\] `),
  'docker or kubectl logs --timestamps': prefix(`${STAMP} `),
};

/** The one that is round at least half of these lines. */
export function wrapperOf(lines: readonly string[]): Wrapper | undefined {
  return Object.values(WRAPPERS).find(
    (wrapper) => lines.length > 0 && lines.filter(wrapper).length * 2 >= lines.length,
  );
}

/** Takes off the wrappers, the outermost first. It gives '' until a line that was cut is whole. */
export function unwrapping(wrappers: readonly Wrapper[]): (line: string) => string {
  const unfinished = new Map<string, string>();
  return (line) => {
    let inner = line;
    for (const wrapper of wrappers) {
      const { text, stream, isPartial } = wrapper(inner) ?? ({ text: inner } as Content);
      inner = text;
      if (stream === undefined) continue;
      inner = (unfinished.get(stream) ?? '') + text;
      unfinished.delete(stream);
      if (isPartial && inner.length <= MAX_LINE_LENGTH) {
        unfinished.set(stream, inner);
        return '';
      }
    }
    return inner.trim();
  };
}
