import { forEachPaced } from '../core/pace.ts';
import { faultAnswer, type HttpAnswer } from '../http/answers.ts';
import type { Directory } from '../policy/directory.ts';
import { lapseOf } from '../policy/evaluation.ts';
import type { AdmittedRequest } from './responder.ts';

const CHECK_EVERY_MS = 1000;

export interface OpenStream {
  readonly exchange: AdmittedRequest;
  /** Ends it. The caller gets the answer if nothing has gone out yet. */
  cut(answer: HttpAnswer): void;
}

/** The answers that have no stated end, such as WebSockets. One is cut if its caller is banned, or loses its key. */
export class OpenStreams extends Set<OpenStream> {
  private readonly checking = setInterval(() => this.cutLapsed(), CHECK_EVERY_MS).unref();

  constructor(private readonly directoryNow: () => Directory | undefined) {
    super();
  }

  close(): void {
    clearInterval(this.checking);
  }

  private async cutLapsed(): Promise<void> {
    const directory = this.directoryNow();
    if (directory === undefined) return;
    await forEachPaced(this, (stream) => {
      const fault = lapseOf(stream.exchange.evaluation, directory);
      if (fault) stream.cut(faultAnswer(fault));
    });
  }
}
