import { createServer } from 'node:http';
import { rateLimit } from 'weirgate/express';
import { loadPolicy } from 'weirgate/policy';

loadPolicy('policy.yaml').then((policy) => {
  const limit = rateLimit({ policy });
  const server = createServer((request, response) =>
    limit(request, response, () => response.end()),
  );
  server.listen(0, '127.0.0.1', async () => {
    const url = `http://127.0.0.1:${server.address().port}`;
    console.log(`${(await fetch(url)).status} ${(await fetch(url)).status}`);
    server.close().closeAllConnections();
  });
});
