import express from 'express';
import { rateLimit } from 'weirgate/express';
import { loadPolicy } from 'weirgate/policy';

const policy = await loadPolicy(process.argv[2]);
const app = express().set('trust proxy', 'loopback');
app.use(
  express.json(),
  rateLimit({ policy, identify: (req) => ({ consumer: req.get('x-user') }) }),
);
app.use((_, response) => response.end());
const server = app.listen(0, '127.0.0.1', () => console.log(server.address().port));
