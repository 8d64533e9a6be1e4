import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Status } from '../api-types.ts';
import type { History } from '../history.ts';

/** What every page knows of the node that serves it. */
export interface NodeView {
  readonly status: Status;
  readonly history: History;
  /** How often to ask for live figures. Undefined while paused. */
  readonly everyMs: number | undefined;
}

export const NodeContext = createContext<NodeView | undefined>(undefined);

export const useNode = (): NodeView => useContext(NodeContext) as NodeView;
