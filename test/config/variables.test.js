import { expect, test } from 'vitest';
import { expandVariables } from '../../src/config/variables.ts';

function problemsIn(value) {
  const problems = [];
  expandVariables(value, { API_KEY: 'secret' }, problems);
  return problems.map(({ message }) => message);
}

test.each(['$API_KEY', 'Bearer $API_KEY', 'Basic $(API_KEY)', 'ApiKey  $key\n'])(
  '%s is not sent as text',
  (value) => {
    expect(problemsIn(value)).toEqual([expect.stringContaining('is not a variable')]);
  },
);

test.each(['pa$SWORD', 'It costs $FIVE', 'Bearer $5'])('%s is text', (value) => {
  expect(problemsIn(value)).toEqual([]);
});
