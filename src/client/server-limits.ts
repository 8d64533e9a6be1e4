import type { Call } from './call.ts';
import { Endpoints, type Placement } from './endpoints.ts';
import type { Settings } from './options.ts';
import { ServerLimit } from './server-limit.ts';

// Bounds what a server can make a client keep, by naming a new limit in every answer.
const MOST_LIMITS = 64;

/** The limits that one origin has shown to one key, and the endpoints under each. */
export class ServerLimits {
  readonly all: ServerLimit[];
  private readonly endpoints = new Endpoints<ServerLimit>();
  private readonly initial: Placement<ServerLimit>;

  constructor(private readonly settings: Settings) {
    this.initial = { limit: new ServerLimit('', settings), isSure: true };
    this.all = [this.initial.limit];
  }

  placementOf(call: Call): Placement<ServerLimit> {
    // With no limit in sight, a call's path need not be parsed.
    if (this.initial.limit.id === '') return this.initial;
    return this.endpoints.placementOf(call.endpoint) ?? this.initial;
  }

  /** Notes the limit that a call's answer showed. Tells whether any call may now belong elsewhere. */
  learn(call: Call, id: string): boolean {
    // All that was known so far was about the first limit to be named.
    this.initial.limit.id ||= id;
    const limit = this.all.find((each) => each.id === id) ?? this.add(id);
    if (limit === undefined) return false;
    if (id !== '') return this.endpoints.learn(call.endpoint, limit);
    this.endpoints.pin(call.endpoint, limit);
    return true;
  }

  private add(id: string): ServerLimit | undefined {
    if (this.all.length >= MOST_LIMITS) return undefined;
    const limit = new ServerLimit(id, this.settings);
    this.all.push(limit);
    return limit;
  }
}
