/** A body that servers may read in different ways, or not at all. */
export class UnreadableBody extends Error {}

export const OTHER_CHARSET =
  /charset\s*=(?!\s*"?(utf-?8|us-ascii|iso-8859-1|latin-?1)"?\s*(;|$))/im;
