import Ajv from 'ajv/dist/2020.js';
import { expect } from 'vitest';
import { parse } from 'yaml';
import { readProjectFile } from './files.js';
import { call } from './http.js';

export const OPENAPI = parse(readProjectFile('docs/reference/openapi.yaml'));
export const DECISION_OPENAPI = parse(readProjectFile('docs/reference/decision-api.openapi.yaml'));
const ajv = new Ajv({ strict: false })
  .addSchema(OPENAPI, 'admin')
  .addSchema(DECISION_OPENAPI, 'decision');
const DOCUMENTS = { admin: OPENAPI, decision: DECISION_OPENAPI };

function expectToFit(api, value, ...place) {
  const pointer = place.map((step) => encodeURIComponent(step.replaceAll('/', '~1'))).join('/');
  const isValid = ajv.getSchema(`${api}#/${pointer}/content/application~1json/schema`);
  expect(isValid(value), `${place} ${JSON.stringify([value, isValid.errors])}`).toBe(true);
}

/** Gives a function that calls an admin port or a decision API, and holds each exchange to its OpenAPI file. */
export function apiAt(url, api = 'admin') {
  const { paths } = DOCUMENTS[api];
  return async (line, value, headers) => {
    const [method, target] = line.split(' ');
    const body = typeof value === 'object' ? JSON.stringify(value) : value;
    const answer = await call(url, target, {
      method,
      body,
      headers: { 'content-type': 'application/json', ...headers },
    });
    const path = Object.keys(paths).find((each) =>
      new RegExp(`^${each.replace(/\{\w+\}/g, '[^/]+')}(\\?|$)`).test(target),
    );
    const place = ['paths', path, method.toLowerCase()];
    const json = /^application\/json/.test(answer.headers['content-type'])
      ? answer.json()
      : undefined;
    if (answer.status >= 400) {
      expectToFit(api, json, 'components', 'responses', 'Error');
    } else {
      expect(paths[path][method.toLowerCase()].responses).toHaveProperty(`${answer.status}`);
      if (typeof value === 'object') expectToFit(api, value, ...place, 'requestBody');
      if (json) expectToFit(api, json, ...place, 'responses', `${answer.status}`);
    }
    return { ...json, status: answer.status, text: answer.text };
  };
}
