// How much slower a limit by tokens or money makes a chat of 20 kB, and one of 1 MB.
import { readdirSync, readFileSync } from 'node:fs';
import { startNginx, startWeirgate } from '../gateway/servers.js';
import { cpuSecondsOf } from '../lib/cpu.js';
import { benchFile, OTHERS } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { scratchFile } from '../lib/scratch.js';
import { load } from '../lib/wrk.js';

const SECONDS = 3;
const ANSWER = JSON.stringify({
  choices: [
    {
      index: 0,
      message: { role: 'assistant', content: 'It depends. '.repeat(30) },
      finish_reason: 'stop',
    },
  ],
  usage: { prompt_tokens: 5000, completion_tokens: 90, total_tokens: 5090 },
});
const LIMITS = {
  requests: { rate: '1000000000/h' },
  tokens: { rate: '1000000000000/h', tokens: 'total' },
  money: { rate: '$1000000/month', algorithm: 'fixed-window' },
};

/** The project's own manual, which has prose, tables and code, in messages of 1 kB. */
function chatScript(bytes) {
  const folder = benchFile('../docs/reference/');
  const pages = readdirSync(folder).filter((name) => name.endsWith('.md'));
  const text = pages
    .map((name) => readFileSync(folder + name, 'utf8'))
    .join('')
    .repeat(4);
  const messages = Array.from({ length: bytes / 1000 }, (_, i) => ({
    role: i % 2 ? 'assistant' : 'user',
    content: text.slice(955 * i, 955 * (i + 1)),
  }));
  const body = scratchFile(JSON.stringify({ model: 'bench', max_tokens: 500, messages }));
  return scratchFile(
    `wrk.method = "POST"; wrk.headers["Content-Type"] = "application/json"; wrk.body = io.open("${body}"):read("*a")`,
  );
}

async function through(upstream, name, script, connections) {
  const prices = { bench: { input: 0.01, output: 0.05 } };
  const policy = scratchFile(
    JSON.stringify({ limits: { budget: LIMITS[name] }, ...(name === 'money' && { prices }) }),
  );
  const { port, pid, stop } = await startWeirgate(upstream.port, policy);
  const chat = (seconds) =>
    load(
      `http://127.0.0.1:${port}/v1/chat/completions`,
      seconds,
      true,
      { script },
      { connections },
    );
  await chat(2);
  const before = cpuSecondsOf(pid);
  const perSecond = await chat(SECONDS);
  const cpuMs = (1000 * (cpuSecondsOf(pid) - before)) / (perSecond * SECONDS);
  await stop();
  return { perSecond, cpuMs };
}

export async function timeChats() {
  // A static answer would come before the upload had ended, and nginx reads a whole body only to proxy it.
  const upstream = await startNginx(
    OTHERS,
    (port) => `server {
      listen 127.0.0.1:${port}; default_type application/json; client_max_body_size 2m; client_body_buffer_size 2m;
      location / { proxy_pass http://self/answer; proxy_pass_request_body off; proxy_set_header Content-Length ""; proxy_http_version 1.1; proxy_set_header Connection ""; }
      location /answer { return 200 '${ANSWER}'; }
    } upstream self { server 127.0.0.1:${port}; keepalive 64; }`,
  );
  const [small, large] = [chatScript(20_000), chatScript(1_000_000)];
  const names = Object.keys(LIMITS);
  const smallRuns = await interleave(names, (name) => through(upstream, name, small, 64));
  const largeRuns = await interleave(names, (name) => through(upstream, name, large, 8));
  await upstream.stop();
  table(
    'Chats that are not streamed',
    ['Limit by', '20 kB, a second', '20 kB, ms of CPU', '1 MB, ms of CPU'],
    names.map((name) => [
      name,
      smallRuns[name].perSecond,
      smallRuns[name].cpuMs,
      largeRuns[name].cpuMs,
    ]),
  );
  target(
    'a 20 kB chat under tokens, × without, by CPU',
    smallRuns.requests.cpuMs / smallRuns.tokens.cpuMs,
    { atLeast: 0.25 },
  );
  target('ms of CPU for 1 MB under tokens', largeRuns.tokens.cpuMs, { atMost: 7 });
}
