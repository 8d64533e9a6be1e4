import { unref } from '../../core/sleep.ts';
import type { AdmittedRequest } from '../../gate/responder.ts';

/** How long a handler whose caller has left may keep its slots without ending its response. */
const ABANDONED_SLOT_MS = 30_000;

/**
 * A handler keeps running after its caller hangs up. So an exchange with slots lasts until the
 * returned function is called, or for 30 s after the hang-up. One without has nothing to wait for.
 */
export function awaitHandler(exchange: AdmittedRequest): (() => void) | undefined {
  if (!exchange.admission.holdsSlots) {
    exchange.finishWork();
    return undefined;
  }
  let deadline: ReturnType<typeof setTimeout> | undefined;
  const handled = (): void => {
    clearTimeout(deadline);
    exchange.finishWork();
  };
  exchange.registerWork({
    abandon() {
      deadline = unref(setTimeout(handled, ABANDONED_SLOT_MS));
    },
  });
  return handled;
}
