// Lines that stand among those of requests, and are about something else.

const NOTICES = [
  // newsyslog, tail and journalctl
  /logfile (turned over|first created)|^==> .* <==$|^-- .* --$/,
  // nginx's error log, and the scripts of its image
  /^\d{4}\/\d\d\/\d\d [\d:]{8} \[[a-z]+\] |^\/?[\w./-]+\.(env)?sh: /,
  // Envoy's own log, and that of Istio's agent
  /^\[[\d :.-]+\]\[\d+\]\[[a-z]+\]|^\S+Z\t(debug|info|warn|warning|error)\t/,
  // HAProxy's
  /^\[(NOTICE|WARNING|ALERT)\] |^(Proxy|Server|backend) \S+ (started|stopped|is|has) |^\S+ \[[^\]]+\] \S+: /,
  /^#/,
];

const HINT_OF_REQUEST =
  /\b(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\b|HTTP\/\d|^\{|^"?\d+\.\d+\.\d+\.\d+\b.*[ "]\//;

/** A wrapped log holds all that a container or a machine has to say, in forms without number. */
export function isNotice(line: string, isWrapped: boolean): boolean {
  return NOTICES.some((notice) => notice.test(line)) || (isWrapped && !HINT_OF_REQUEST.test(line));
}
