import { writeFileSync } from 'node:fs';
import { Document, visit } from 'yaml';
import { openApiDocument } from '../dist/admin/api/openapi.js';
import { policyJsonSchema } from '../dist/config/json-schema.js';
import { decisionApiDocument } from '../dist/fronts/decision-api/openapi.js';

const LONGEST_INLINE = 70;

writeFileSync('policy.schema.json', `${JSON.stringify(policyJsonSchema(), null, 2)}\n`);

function writeOpenApi(file, source, document) {
  const api = new Document(JSON.parse(JSON.stringify(document)));
  api.commentBefore = ` \`npm run schema\` writes this file from ${source}.`;
  visit(api, {
    Collection(_, node) {
      node.flow = JSON.stringify(node).length <= LONGEST_INLINE;
    },
  });
  writeFileSync(file, api.toString({ lineWidth: 0 }));
}

writeOpenApi('docs/reference/openapi.yaml', 'src/admin/api/routes.ts', openApiDocument());
writeOpenApi(
  'docs/reference/decision-api.openapi.yaml',
  'src/fronts/decision-api/openapi.ts',
  decisionApiDocument(),
);
