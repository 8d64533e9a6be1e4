/** The type of a body, a query or a path's parameters, where the route is not known. */
export type ParsedFields = Readonly<Record<string, string | number | undefined>>;
