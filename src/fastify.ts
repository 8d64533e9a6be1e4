export * from './fronts/middleware/fastify.ts';
