export * from './fronts/middleware/nest.ts';
