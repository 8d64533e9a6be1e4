import type { Balance, Scope } from './api-types.ts';
import { byId, setText } from './dom.ts';
import { keyElement } from './key-text.ts';

export function confirmReset({ key, limit }: Balance, scope: Scope): Promise<boolean> {
  const dialog = byId<HTMLDialogElement>('confirm-reset');
  const where = scope === 'fleet' ? 'across the whole fleet' : 'on this node';
  byId('confirm-key').replaceChildren(keyElement(key));
  setText(byId('confirm-effect'), `Its usage under the limit ${limit} is forgotten ${where}.`);
  // Escape closes the dialog without setting this.
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener('close', () => resolve(dialog.returnValue === 'reset'), { once: true });
  });
}
