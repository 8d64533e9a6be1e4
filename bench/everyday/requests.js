// Scripts for wrk, and one turn of load from such a script.
import assert from 'node:assert/strict';
import { OTHERS, output } from '../lib/processes.js';
import { scratchFile } from '../lib/scratch.js';
import { ORDINARY_HEADERS } from '../lib/wrk.js';

const PRINT_SUMMARY = `
function done(summary)
  local failed = 0
  for _, count in pairs(summary.errors) do failed = failed + count end
  print(string.format('{"requests":%d,"bytes":%d,"failed":%d}', summary.requests, summary.bytes, failed))
end`;

/** A request's text. Each `%s` in it is a place for a value. */
export function requestText({ path = '/', headers = [], body } = {}) {
  const nameOf = (header) => header.split(':')[0];
  const ordinary = ORDINARY_HEADERS.filter((each) => !headers.map(nameOf).includes(nameOf(each)));
  const start = `${body === undefined ? 'GET' : 'POST'} ${path} HTTP/1.1`;
  return [start, 'Host: api.example.com', ...ordinary, ...headers, '', body ?? ''].join('\r\n');
}

/** A script that sends the same request each time. */
export const repeating = (text) =>
  scratchFile(`
local text = io.open([[${scratchFile(text)}]]):read('*a')
function request() return text end
${PRINT_SUMMARY}`);

/** A script that fills in the request from one of the rows, at random or in turn. */
export const varying = (text, rows, { inTurn = false } = {}) =>
  scratchFile(`
local text = io.open([[${scratchFile(text)}]]):read('*a')
local rows, sent = {}, 0
function init()
  math.randomseed(os.time())
  for row in io.lines([[${scratchFile(rows.map((row) => [row].flat().join('\t')).join('\n'))}]]) do
    rows[#rows + 1] = row
  end
end
function request()
  sent = sent + 1
  local row = rows[${inTurn ? '(sent - 1) % #rows + 1' : 'math.random(#rows)'}]
  local tab = row:find('\\t', 1, true)
  if tab then return text:format(row:sub(1, tab - 1), row:sub(tab + 1)) end
  return text:format(row)
end
${PRINT_SUMMARY}`);

/** Gives how many requests were answered and in how many bytes. Every one must be admitted. */
export async function send({ port }, script, seconds, connections = 64) {
  const flags = ['-t1', `-c${connections}`, `-d${seconds}s`, '--timeout', '10s', '-s', script];
  const report = await output(OTHERS, 'wrk', ...flags, `http://127.0.0.1:${port}/`);
  const { failed, ...served } = JSON.parse(report.trim().split('\n').at(-1));
  assert.equal(failed, 0, report);
  return served;
}
