import { writeFileSync } from 'node:fs';
import { Document, visit } from 'yaml';
import { openApiDocument } from '../dist/admin/api/openapi.js';
import { policyJsonSchema } from '../dist/config/json-schema.js';

const LONGEST_INLINE = 70;

writeFileSync('policy.schema.json', `${JSON.stringify(policyJsonSchema(), null, 2)}\n`);

const api = new Document(JSON.parse(JSON.stringify(openApiDocument())));
api.commentBefore = ' `npm run schema` writes this file from src/admin/api/routes.ts.';
visit(api, {
  Collection(_, node) {
    node.flow = JSON.stringify(node).length <= LONGEST_INLINE;
  },
});
writeFileSync('docs/openapi.yaml', api.toString({ lineWidth: 0 }));
