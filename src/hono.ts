export * from './fronts/middleware/hono.ts';
