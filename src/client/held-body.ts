// A short body arrives whole without a reader, so a caller who looks only at the status holds nothing.
const READ_AHEAD_BYTES = 65_536;

const cancel = (reader: ReadableStreamDefaultReader): unknown => reader.cancel().catch(() => {});
const dropped = globalThis.FinalizationRegistry && new FinalizationRegistry(cancel);

/** The same response, which calls `free` once its body has ended, failed, or been cancelled or collected. */
export function holdingBody(response: Response, free: () => void): Response {
  // No Response can be made with a status beyond 599, and a fetch that was passed in may have other streams.
  if (!response.body?.getReader || response.body.locked || response.status > 599) {
    free();
    return response;
  }
  const reader = response.body.getReader();
  reader.closed.then(free, free);
  const body = new ReadableStream<Uint8Array>(
    {
      async pull(controller): Promise<void> {
        const { done, value } = await reader.read();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: (reason) => reader.cancel(reason),
    },
    new ByteLengthQueuingStrategy({ highWaterMark: READ_AHEAD_BYTES }),
  );
  dropped?.register(body, reader);
  return dressedAs(
    new Response(body, { status: response.status, headers: response.headers }),
    response,
  );
}

/** Gives a copy what the constructor cannot. */
function dressedAs(copy: Response, original: Response): Response {
  for (const name of ['url', 'redirected', 'type', 'statusText'] as const)
    Object.defineProperty(copy, name, { value: original[name] });
  return Object.defineProperty(copy, 'clone', {
    value: () => dressedAs(Response.prototype.clone.call(copy), original),
  });
}
