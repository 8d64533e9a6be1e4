import { execFileSync } from 'node:child_process';
import { chromium } from 'playwright-core';
import { afterAll, onTestFinished } from 'vitest';

let launching;
afterAll(async () => (await launching)?.close());

function launch() {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium']).toString().trim();
  return chromium.launch({ executablePath, args: ['--no-proxy-server'] });
}

/**
 * A page in Debian's chromium with storage of its own, closed after the test. The options are
 * those of Playwright's `newContext`. `page.problems` gathers uncaught errors and console errors,
 * among them breaches of a Content-Security-Policy, and `page.requested` every URL asked for.
 */
export async function openPage(options) {
  launching ??= launch();
  const context = await (await launching).newContext({ locale: 'en-GB', ...options });
  onTestFinished(() => context.close());
  const page = Object.assign(await context.newPage(), { problems: [], requested: [] });
  page.on('pageerror', (error) => page.problems.push(error.message));
  page.on('console', (message) => message.type() === 'error' && page.problems.push(message.text()));
  page.on('request', (request) => page.requested.push(request.url()));
  return page;
}
