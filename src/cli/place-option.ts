import { Option } from 'commander';

export const placeOption = (): Option =>
  new Option('--at <place>', "whose limits: the gateway's, or those that a middleware takes")
    .choices(['gateway', 'app'])
    .default('gateway');
