import { SignJWT } from 'jose';
import { expect } from 'vitest';
import { startNode } from './admin.js';
import { openPage } from './browser.js';
import { apiAt } from './openapi.js';

export const PHONE = { viewport: { width: 360, height: 740 }, colorScheme: 'dark' };
export const THREE_A_DAY = { client: { rate: '3/day' } };
export const JWT_SECRET = 'a secret of thirty-two characters';

export const from = (address) => ({ 'x-forwarded-for': address });
export const withKey = (key) => ({ 'x-api-key': key });

export async function withClaims(claims) {
  const token = new SignJWT(claims).setProtectedHeader({ alg: 'HS256' });
  return { authorization: `Bearer ${await token.sign(Buffer.from(JWT_SECRET))}` };
}

/** A gateway with its dashboard open, and the means to work that as an operator does. */
export async function openDashboard(settings, pageOptions, start) {
  const [node, page] = await Promise.all([
    startNode({ limits: THREE_A_DAY, ...settings }, start),
    openPage(pageOptions),
  ]);
  await page.goto(node.admin);
  const field = (label) => page.getByLabel(label, { exact: true });
  const press = (name) => page.getByRole('button', { name, exact: true }).click();
  return {
    node,
    page,
    field,
    press,
    api: apiAt(node.admin),
    send: node.send,
    follow: (name) => page.getByRole('link', { name, exact: true }).first().click(),
    async lookUp(key) {
      await field('Key').fill(key);
      await press('Look up');
    },
    /** An assertion on the visible text of everything that matches, which waits until it holds. */
    textOf: (selector) =>
      expect.poll(async () =>
        (await page.locator(selector).filter({ visible: true }).allInnerTexts())
          .join(' ')
          .replace(/\s+/g, ' ')
          .trim(),
      ),
    /** The node gets the next request to this path, and the page never gets its answer. */
    loseNextAnswer: (path) =>
      page.route(`**/api/${path}`, (route) => route.fetch().then(() => route.abort()), {
        times: 1,
      }),
  };
}
