export * from './fronts/middleware/express.ts';
