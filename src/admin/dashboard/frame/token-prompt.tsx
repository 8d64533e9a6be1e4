import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Form, Problem } from '../parts/form.tsx';
import { savedToken } from '../saved-token.ts';

interface Props {
  /** Changes with each 401. */
  readonly rejection: unknown;
  onToken(): void;
}

export function TokenPrompt({ rejection, onToken }: Props): VNode {
  const input = useRef<HTMLInputElement>(null);
  const [problem, setProblem] = useState('');
  useEffect(() => {
    if (savedToken.get()) setProblem('The node did not accept that token.');
    savedToken.forget();
    input.current?.focus();
    input.current?.select();
  }, [rejection]);
  const submit = ({ token = '' }): void => {
    setProblem('');
    savedToken.set(token);
    onToken();
  };
  return (
    <Form id="token-prompt" class="card stack" onSubmit={submit}>
      <h2>This node needs its admin token</h2>
      <p class="muted">
        It is <code>admin.token</code> in the policy. This tab keeps it until it closes.
      </p>
      <label class="field">
        Admin token
        <input ref={input} name="token" type="password" autocomplete="off" required />
      </label>
      <Problem text={problem} />
      <button class="primary" type="submit">
        Open the dashboard
      </button>
    </Form>
  );
}
