import { expect, onTestFinished, test } from 'vitest';
import {
  CALLER_KEY,
  clientsOf,
  eventsOf,
  expectCharged,
  PROVIDER_KEY,
  startSetup,
} from './setups.js';
import { ANSWER, startStandIn, USAGE, USAGE_WITH_WRITES } from './stand-in.js';

const chat = { model: 'my-deployment', messages: [{ role: 'user', content: 'Hello' }] };
const prompt = { model: 'gemini-x', contents: 'Hello' };
const interaction = { model: 'gemini-x', input: 'Hello' };
const conversation = {
  modelId: 'us.anthropic.claude-x-v1:0',
  messages: [{ role: 'user', content: [{ text: 'Hello' }] }],
  inferenceConfig: { maxTokens: 100 },
};

const SETUPS = [
  {
    heading: 'Azure OpenAI',
    keyIn: 'api-key',
    usage: USAGE,
    calls: ({ azure }) => [
      () => azure.chat.completions.create(chat),
      () => eventsOf(azure.chat.completions.create({ ...chat, stream: true })),
    ],
  },
  {
    heading: 'Gemini',
    keyIn: 'x-goog-api-key',
    usage: USAGE,
    calls: ({ gemini }) => [
      () => gemini.models.generateContent(prompt),
      () => eventsOf(gemini.models.generateContentStream(prompt)),
      () => gemini.interactions.create(interaction),
      () => eventsOf(gemini.interactions.create({ ...interaction, stream: true })),
    ],
  },
  {
    heading: 'Amazon Bedrock',
    keyIn: 'authorization',
    usage: USAGE_WITH_WRITES,
    calls({ bedrock }) {
      onTestFinished(() => bedrock.destroy());
      return [
        () => bedrock.converse(conversation),
        async () => eventsOf((await bedrock.converseStream(conversation)).stream),
      ];
    },
  },
];

test.each(SETUPS)('the SDK for $heading is charged its usage', async (setup) => {
  const standIn = await startStandIn();
  const gateway = await startSetup(setup.heading, standIn);
  const usages = [];
  for (const send of setup.calls(clientsOf(setup.heading))) {
    expect(JSON.stringify(await send())).toContain(ANSWER);
    usages.push(setup.usage);
    await expectCharged(gateway, usages, String(send));
  }
  for (const { headers } of standIn.requests) {
    expect(headers[setup.keyIn]).toContain(PROVIDER_KEY);
    expect(JSON.stringify(headers)).not.toContain(CALLER_KEY);
  }
});

test('Azure streams with data_sources, where it refuses stream_options', async () => {
  await startSetup('Azure OpenAI', await startStandIn());
  const { azure } = clientsOf('Azure OpenAI');
  const data_sources = [{ type: 'azure_search', parameters: {} }];
  const stream = azure.chat.completions.create({ ...chat, data_sources, stream: true });
  expect(JSON.stringify(await eventsOf(stream))).toContain(ANSWER);
});
