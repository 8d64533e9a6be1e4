// Fastify parses a body after `onRequest`. So a request is charged there for its head, as at the
// gateway, and the limits that read its body follow in a later hook.

import type { BodyReading } from '../../gate/responder.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import { ThrowingResponder } from './fastify-error.ts';
import type { Next } from './node-responder.ts';
import { warnOnce } from './warn-once.ts';

interface TwoSteps {
  readonly Responder: typeof ThrowingResponder;
  /** The hook for `preValidation`. */
  onParsed(request: object, reply: unknown, done: Next): void;
}

export function inTwoSteps(): TwoSteps {
  const awaitingBody = new WeakMap<object, (done: Next) => void>();
  const warnOfEarlierHook = warnOnce(
    'weirgate: a preValidation hook answered before the limits that read the body, so they were not charged. If it checks a password, add it after app.register(rateLimit)',
  );

  class Responder extends ThrowingResponder {
    override readBody(evaluation: Evaluation): BodyReading {
      const reading = super.readBody(evaluation);
      let interrupt = (): void => {};
      const isParsed = new Promise<boolean>((resolve) => {
        // The response has ended first, as when Fastify refuses a malformed body.
        interrupt = () => resolve(false);
        awaitingBody.set(this.request, (done) => {
          this.next = done;
          resolve(true);
        });
      });
      const run: BodyReading['run'] = async (listener, onUnread) => {
        const { next: goOnToParse } = this;
        this.next = () => {};
        goOnToParse();
        if (await isParsed) return reading.run(listener, onUnread);
        const wasParsed = (this.request as { body?: unknown }).body !== undefined;
        if (wasParsed && this.response.writableEnded) warnOfEarlierHook();
        onUnread();
      };
      return { ...reading, run, interrupt };
    }
  }

  return {
    Responder,
    onParsed(request, _, done) {
      const resume = awaitingBody.get(request);
      if (resume) resume(done);
      else done();
    },
  };
}
