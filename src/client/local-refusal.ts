/** The answer to a call that was not sent, because its server has said to stay away for longer. */
export function localRefusal(url: string, waitMs: number): Response {
  const retryAfter = Math.ceil(waitMs / 1000);
  const message = `Not sent: the server refused an earlier call, and said to wait ${retryAfter} s more.`;
  const response = new Response(
    JSON.stringify({ error: { code: 'RATE_LIMIT_EXCEEDED', message } }),
    {
      status: 429,
      statusText: 'Too Many Requests',
      headers: {
        'content-type': 'application/json',
        'retry-after': `${retryAfter}`,
        'x-weirgate-local': 'true',
      },
    },
  );
  return Object.defineProperty(response, 'url', { value: url });
}
