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

const DAY_MS = 86_400_000;
export const inDays = (days) => new Date(Date.now() + days * DAY_MS).toISOString();
/** For a page in UTC, this is what a field for a time takes. */
export const typedTime = (time) => time.slice(0, 16);

export async function withClaims(claims) {
  const token = new SignJWT(claims).setProtectedHeader({ alg: 'HS256' });
  return { authorization: `Bearer ${await token.sign(Buffer.from(JWT_SECRET))}` };
}

/** A gateway with its dashboard open, and the means to work that as an operator does. */
export async function openDashboard(settings, pageOptions, start) {
  const [node, page] = await Promise.all([
    startNode({ limits: THREE_A_DAY, ...settings }, start),
    openPage({ timezoneId: 'UTC', ...pageOptions }),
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
    visit: (route) => page.goto(`${node.admin}/#/${route}`),
    /** Opens a dialog, fills its fields by their labels, and presses its main button. */
    async submit(opener, values = {}) {
      await press(opener);
      const dialog = page.locator('dialog');
      for (const [label, value] of Object.entries(values)) {
        const control = dialog.getByLabel(label, { exact: true });
        const isChoice = await control.evaluate((element) => element.matches('select'));
        await (isChoice ? control.selectOption(value) : control.fill(value));
      }
      await dialog.locator('.primary').click();
    },
    focused: () =>
      expect.poll(() =>
        page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent),
      ),
    /** The elements that are wider than their room, or that reach beyond the window. */
    overflowing: () =>
      page
        .locator('html, .card, .tabs, .tabs a, button, input, select')
        .evaluateAll((all) =>
          all
            .filter(
              (each) =>
                each.getBoundingClientRect().right > innerWidth + 1 ||
                (!each.matches('input, select') && each.scrollWidth > each.clientWidth + 1),
            )
            .map((each) => each.outerHTML.slice(0, 80)),
        ),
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
