export * from './fronts/middleware/web.ts';
