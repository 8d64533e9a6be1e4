import { METHODS } from 'node:http';
import type { Findings } from '../findings.ts';
import { always, type Choice, type Choices } from '../selection/choices.ts';
import { type Field, methodIn, where } from '../selection/condition.ts';
import { accepts, hostPattern, is, type Pattern, rangeOf } from '../selection/pattern.ts';
import { NO_RE2, regexOf } from '../selection/regex.ts';
import { type Directive, refuse } from './directive.ts';
import { hostChoices, spelledOut } from './host-names.ts';
import { isFixed, isOptional, type Piece, type Value } from './template.ts';

interface Entry {
  readonly place: string;
  readonly pattern: Pattern;
  readonly result: string;
}

type RequestPiece = Exclude<Piece, string>;

/** A `map`. Its results are templates, whose variables are not yet filled in. */
export class MapTable {
  /** In the order that nginx tries them: texts in any letter case, and then regular expressions. */
  private readonly entries: Entry[];
  private readonly fallback: string;
  private readonly place: string;

  constructor(
    { place, block = [] }: Directive,
    private readonly findings: Findings,
  ) {
    const texts = new Map<string, Entry>();
    const regexes: Entry[] = [];
    let [fallback, hasHostnames] = ['', false];
    for (const entry of block) {
      const { name, place, args } = entry;
      const [result = ''] = args;
      if (args.length === 0 && /^(hostnames|volatile)$/.test(name))
        hasHostnames ||= name === 'hostnames';
      else if (args.length !== 1) refuse(entry, 'an entry of map is a text and a value');
      else if (name === 'default') fallback = result;
      else if (name.startsWith('~')) {
        const pattern = regexOf(name.replace(/^~\*?/, ''), name.startsWith('~*'));
        if (pattern) regexes.push({ place, pattern, result });
        else findings.lose(place, `${name} ${NO_RE2}, and is left out`);
      } else {
        const text = name.replace(/^\\/, '');
        for (const each of hasHostnames ? spelledOut(text) : [text]) {
          texts.set(each, { place, pattern: is(each, true), result });
        }
      }
    }
    const named = hasHostnames
      ? hostChoices(texts).map(({ when, outcome }) => ({
          ...outcome,
          pattern: when[0]?.patterns[0] as Pattern,
        }))
      : texts.values();
    this.entries = [...named, ...regexes];
    this.fallback = fallback;
    this.place = place;
  }

  choicesFor(source: Value): Choices<string> {
    if (isFixed(source)) return always(this.resultFor(source.join('')));
    const parts = source.filter((piece) => typeof piece !== 'string');
    const method = parts.find(({ field }) => field === 'method');
    if (method) return this.byMethod(source, method);
    const [part] = parts as [RequestPiece];
    if (parts.length > 1) {
      const names = parts.map(({ variable }) => `$${variable}`).join(' and ');
      this.findings.lose(
        this.place,
        `a policy cannot test ${names} as one text, so this map always has its default`,
      );
      return always(this.fallback);
    }
    const at = source.indexOf(part);
    return this.byField(source.slice(0, at).join(''), part, source.slice(at + 1).join(''));
  }

  private resultFor(text: string): string {
    // nginx tries no regular expression on an empty text.
    const fits = ({ pattern }: Entry): boolean =>
      (text !== '' || pattern.kind !== 'regex') && accepts(pattern, text);
    return this.entries.find(fits)?.result ?? this.fallback;
  }

  /** Methods are few, so each is tried. HEAD goes first, as GET stands for it too. */
  private byMethod(source: Value, part: RequestPiece): Choices<string> {
    const under = (method: string): Choices<string> =>
      this.choicesFor(source.map((piece) => (piece === part ? method : piece)));
    const textOf = (choices: Choices<string>): string =>
      JSON.stringify(choices, (key, value) =>
        /^(compiled|first|last)$/.test(key) ? undefined : value,
      );
    const usual = under('UNLISTED');
    const groups = new Map<string, string[]>();
    for (const method of new Set(['HEAD', ...METHODS])) {
      const text = textOf(under(method));
      groups.set(text, [...(groups.get(text) ?? []), method]);
    }
    const isGetUsual = textOf(under('GET')) === textOf(usual);
    const listed = [...groups].flatMap(([text, methods]) => {
      if (text !== textOf(usual)) return [methods];
      return !isGetUsual && methods.includes('HEAD') ? [['HEAD']] : [];
    });
    const choices = listed.flatMap((methods) =>
      under(methods[0] as string).map(({ when, outcome }) => ({
        when: [...methodIn(methods), ...when],
        outcome,
      })),
    );
    return [...choices, ...usual];
  }

  private byField(before: string, part: RequestPiece, after: string): Choices<string> {
    const { field } = part;
    const runs: { result: string; patterns: Pattern[] }[] = [];
    for (const entry of this.entries) {
      const pattern = this.patternFor(entry, before, part, after);
      if (!pattern) continue;
      // Whole texts exclude each other, so their order is free.
      const candidates = entry.pattern.kind === 'is' ? runs : runs.slice(-1);
      const run = candidates.find(({ result }) => result === entry.result);
      if (run) run.patterns.push(pattern);
      else runs.push({ result: entry.result, patterns: [pattern] });
    }
    const choices: Choice<string>[] = runs.map(({ result, patterns }) => ({
      when: where(field, patterns),
      outcome: result,
    }));
    if (!isOptional(field)) return [...choices, ...always(this.fallback)];
    const present = { when: where(field, [{ kind: 'present' }]), outcome: this.fallback };
    return [...choices, present, ...always(this.resultFor(before + after))];
  }

  /** What the entry asks of the one part of the text that varies. Undefined if it cannot match. */
  private patternFor(
    entry: Entry,
    before: string,
    part: RequestPiece,
    after: string,
  ): Pattern | undefined {
    const { place, pattern } = entry;
    const { field, variable } = part;
    if (
      variable === 'request_uri' &&
      (pattern.kind !== 'regex' || !pattern.isAnchored || /\$|\\\?/.test(pattern.source))
    ) {
      this.findings.lose(
        place,
        '$request_uri has the query too, and the policy tests the path alone',
      );
    }
    if (pattern.kind === 'is') {
      const text = pattern.text.slice(before.length, pattern.text.length - after.length);
      return text !== '' && accepts(pattern, before + text + after)
        ? wholeValue(field, text)
        : undefined;
    }
    if (field !== 'ip' && before + after === '') return pattern;
    if (field !== 'ip' && after === '' && pattern.kind === 'regex' && pattern.isAnchored) {
      const start = before.toLowerCase();
      const heads = pattern.heads.map((head) => head.toLowerCase());
      if (!heads.some((head) => head.startsWith(start) || start.startsWith(head))) return undefined;
      // What is left of a regex that begins with the fixed text, or with a choice of such texts.
      const [lead = ''] = /^\^(?:\((?:\?:)?[\w|]+\)|\w+)?[^\w\\/.([]*/.exec(pattern.source) ?? [];
      const rest = pattern.source.slice(lead.length);
      if (
        !/^[?*+{]/.test(rest) &&
        accepts(regexOf(`${lead}$`, pattern.anyCase) ?? is(''), before)
      ) {
        return regexOf(`^${rest}`, pattern.anyCase);
      }
    }
    const advice = field === 'ip' ? ': use geo' : ' among other text';
    this.findings.lose(
      place,
      `this entry is left out, as a policy cannot try a pattern on $${variable}${advice}`,
    );
    return undefined;
  }
}

function wholeValue(field: Field, text: string): Pattern | undefined {
  if (field === 'ip') return text.includes('/') ? undefined : rangeOf(text);
  if (field === 'host') return text.includes('*') ? undefined : hostPattern(text);
  if (field === 'path') return text.startsWith('/') ? is(text, true) : undefined;
  return is(text, true);
}
