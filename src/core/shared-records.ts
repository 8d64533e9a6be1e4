/** Short texts that lapse, each under a name with no colon. A call rejects if they cannot be reached. */
export interface Records {
  get(name: string): Promise<string | undefined>;
  /** Writes `next` if the record is `expected`, in one atomic step, and gives what it was. Undefined stands for none. */
  swap(
    name: string,
    expected: string | undefined,
    next: string | undefined,
    keepMs: number,
  ): Promise<string | undefined>;
}

/** Records that all the nodes of a fleet see, and an inbox for each node that wants one. */
export interface SharedRecords extends Records {
  /** A message is one line. It is lost if nobody collects it soon. */
  post(inbox: string, message: string): Promise<void>;
  /** Empties an inbox. From then on `onPost` is called for most new messages, but not for all. */
  collect(inbox: string, onPost: () => void): Promise<string[]>;
}
