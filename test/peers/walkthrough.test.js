import { expect, test } from 'vitest';
import { follow } from '../support/guides.js';

test('the commands of the guide to Envoy give the output that it shows', async () => {
  expect((await follow('docs/guides/limit-behind-envoy.md')).stderr).toBe('');
});
