import { STATUS_CODES } from 'node:http';
import {
  Alias,
  Document,
  isCollection,
  isMap,
  isScalar,
  type Node,
  type Scalar,
  visit,
  type YAMLMap,
  type YAMLSeq,
} from 'yaml';
import { escapeVariables } from '../../config/variables.ts';
import { type Draft, type DraftLimit, Names, type Refusal, Variable } from './draft.ts';
import { describeFinding, type Finding, onOneLine } from './findings.ts';

const DEFAULT_STATUS = 429;
const MAX_INLINE_LENGTH = 84;
const MAX_ALIASES = 1000;
const MIN_SHARED_LENGTH = 160;

/** The policy as YAML, under comments that say what it lacks. */
export function printDraft({ settings, limits, consumers, findings }: Draft, file: string): string {
  const shared = sharedRefusal(limits);
  const names = new Names();
  const written = limits.map(({ name, settings, refusal, howToOpen }): [string, unknown] => [
    names.take(name),
    {
      ...settings,
      refusal: howToOpen ? withBody(refusal) : shared ? undefined : writeRefusal(refusal),
    },
  ]);
  const policy = {
    ...settings,
    refusal: shared && writeRefusal(shared),
    limits: new Map(written),
    consumers,
  };
  const document = new Document(asText(policy), { aliasDuplicateObjects: false });
  layOut(document);
  shareRepeats(document);
  annotate(document, limits);
  document.commentBefore = headingOf(file, findings, settings.tls ? 'listen' : 'listen and tls');
  return document.toString({ lineWidth: 0, singleQuote: true });
}

/** The refusal that all the rate limits have. */
function sharedRefusal(limits: readonly DraftLimit[]): Refusal | undefined {
  const refusals = limits.filter(({ howToOpen }) => !howToOpen).map(({ refusal }) => refusal);
  const kinds = new Set(refusals.map((refusal) => JSON.stringify(writeRefusal(refusal))));
  return kinds.size === 1 ? refusals[0] : undefined;
}

/** The usual body of a limit of zero tells of a cost, which means nothing to a caller who is kept out. */
function withBody({ status, body }: Refusal): Refusal {
  return { status, body: body ?? STATUS_CODES[status ?? ''] ?? 'Refused' };
}

function writeRefusal({ status = DEFAULT_STATUS, body }: Refusal): object | undefined {
  if (status === DEFAULT_STATUS) return body === undefined ? undefined : { body };
  return { status, body };
}

function asText(value: unknown): unknown {
  if (typeof value === 'string') return escapeVariables(value);
  if (value instanceof Variable) {
    return value.fallback === undefined
      ? `\${${value.name}}`
      : `\${${value.name}:-${value.fallback}}`;
  }
  if (Array.isArray(value)) return value.map(asText);
  if (typeof value !== 'object' || value === null) return value;
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  return new Map(entries.filter(([, v]) => v !== undefined).map(([key, v]) => [key, asText(v)]));
}

/** Puts on one line whatever fits there, but gives each limit, route and consumer its own. */
function layOut(document: Document): void {
  const lists = ['limits', 'routes', 'consumers'].map((key) => document.get(key));
  const routes = document.get('routes');
  visit(document, {
    Collection: (_, node, ancestors) => {
      const isOpen =
        node === document.contents || lists.includes(node) || ancestors.at(-1) === routes;
      if (isOpen || !isCollection(node)) return undefined;
      node.flow = JSON.stringify(node).length + ancestors.length * 2 <= MAX_INLINE_LENGTH;
      return node.flow ? visit.SKIP : undefined;
    },
  });
}

/** A long match or pattern that several limits have is written once, so that it is edited once. */
function shareRepeats(document: Document): void {
  const limits = document.get('limits');
  const firsts = new Map<string, { node: Scalar | YAMLMap | YAMLSeq; name: string }>();
  const anchors = new Names();
  let aliases = 0;
  for (const { key, value } of isMap(limits) ? limits.items : []) {
    const name = `${key}`.replace(/[^\w-]/g, '_');
    visit(value as Node, {
      Value: (_, node, ancestors) => {
        if (!isScalar(node) && ancestors.length !== 2) return undefined;
        const text = JSON.stringify(node);
        if (text.length < MIN_SHARED_LENGTH) return undefined;
        const first = firsts.get(text);
        if (!first) return void firsts.set(text, { node, name });
        if (++aliases > MAX_ALIASES) return visit.SKIP;
        first.node.anchor ??= anchors.take(first.name);
        return new Alias(first.node.anchor);
      },
    });
  }
}

function annotate(document: Document, limits: readonly DraftLimit[]): void {
  const keysOf = (map: unknown): Node[] =>
    isMap(map) ? (map as YAMLMap<Node>).items.map(({ key }) => key) : [];
  for (const key of keysOf(document.contents)) {
    key.spaceBefore = isScalar(key) && (key.value === 'limits' || key.value === 'consumers');
  }
  keysOf(document.get('limits')).forEach((key, i) => {
    const { origin = '', howToOpen } = limits[i] ?? {};
    if (origin === limits[i - 1]?.origin) return;
    const lines = howToOpen ? [origin, howToOpen] : [origin];
    key.commentBefore = lines.map((line) => ` ${onOneLine(line)}`).join('\n');
  });
}

function headingOf(file: string, findings: readonly Finding[], unset: string): string {
  const section = (title: string, isLoss: boolean): string[] => {
    const lines = findings.filter((finding) => finding.isLoss === isLoss).map(describeFinding);
    return lines.length > 0 ? ['', title, ...lines.map((line) => `  ${line}`)] : [];
  };
  return [
    `The limits and routes of ${file === '-' ? 'standard input' : onOneLine(file)}. Set ${unset} to suit.`,
    ...section('NOT CARRIED OVER. Settle each of these before you switch:', true),
    ...section('Other differences:', false),
  ]
    .map((line) => ` ${line}`)
    .join('\n');
}
