import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { Role, Status } from '../api-types.ts';
import type { History } from '../history.ts';

/** What every page knows of the node that serves it. */
export interface NodeView {
  readonly status: Status;
  readonly history: History;
  readonly isPaused: boolean;
}

export const NodeContext = createContext<NodeView | undefined>(undefined);

export const useNode = (): NodeView => useContext(NodeContext) as NodeView;

const RANKS: Readonly<Record<Role, number>> = { viewer: 0, support: 1, admin: 2 };

/** Whether the token has at least this role. */
export const useHasRole = (least: Role): boolean => RANKS[useNode().status.role] >= RANKS[least];
