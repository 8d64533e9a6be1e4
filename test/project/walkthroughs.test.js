// Follows the tutorial and the guides, with their own files and commands.
import { expect, test } from 'vitest';
import { readProjectFile } from '../support/files.js';
import { follow } from '../support/guides.js';

test.each(['tutorial', 'guides/protect-a-backend', 'guides/budget-an-llm'])(
  'the commands of %s give the output that it shows',
  async (page) => {
    expect((await follow(`docs/${page}.md`)).stderr).toBe('');
  },
);

test('the guide to selling a plan leads to a mail at 80%, and to an invoice', async () => {
  const servers = await follow('docs/guides/sell-a-plan.md');
  const printed = () => servers.lines.join('\n');
  await expect.poll(printed).toContain('To ann@acme.example: you have used 80 of 100 requests.');
  await expect.poll(printed).toContain('Invoice: {"customer":"cus_42","quantity":30,');
  expect(printed()).toContain('policy.yaml is valid');
  expect(servers.stderr).toBe('');
});

// test/peers/walkthrough.test.js follows this guide, since it needs Envoy.
test("the guide to Envoy shows the example's configuration, on loopback", () => {
  const example = readProjectFile('examples/envoy-ext-proc/envoy.yaml');
  expect(readProjectFile('docs/guides/limit-behind-envoy.md')).toContain(
    example.replace('0.0.0.0', '127.0.0.1'),
  );
});
