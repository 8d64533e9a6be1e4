import { once } from 'node:events';
import { createServer } from 'node:http';
import axios from 'axios';
import { createFetch } from 'weirgate/client';

let calls = 0;
const server = createServer((_, response) => {
  response.writeHead(++calls === 1 ? 429 : 200, { 'retry-after': '0' }).end(`call ${calls}`);
});
await once(server.listen(0, '127.0.0.1'), 'listening');

const fetch = createFetch({ rate: '20/s', baseDelay: 1 });
const api = axios.create({ adapter: 'fetch', env: { fetch } });
console.log((await api.post(`http://127.0.0.1:${server.address().port}/`, { id: 7 })).data);
server.close().closeAllConnections();
