#!/usr/bin/env node
// The `weirgate` command. This folder reads flags, the environment and signals, with one file for
// each subcommand. The work itself is done by server/ and tools/.
import { Command } from 'commander';
import { SetupError } from '../core/setup-error.ts';
import { version } from '../server/version.ts';
import { check } from './check.ts';
import { envoy } from './envoy.ts';
import { explain } from './explain.ts';
import { importCommand } from './import.ts';
import { key } from './key.ts';
import { replay } from './replay.ts';
import { serve } from './serve.ts';
import { suggest } from './suggest.ts';
import { test } from './test.ts';
import { keepTicksFast } from './v8-tuning.ts';

const program = new Command('weirgate')
  .description('A rate limiter for API gateways')
  .version(version)
  .addCommand(serve)
  .addCommand(check)
  .addCommand(explain)
  .addCommand(test)
  .addCommand(key)
  .addCommand(importCommand)
  .addCommand(replay)
  .addCommand(suggest)
  .addCommand(envoy);

keepTicksFast();
try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof SetupError)) throw error;
  console.error(error.message);
  process.exitCode = 1;
}
