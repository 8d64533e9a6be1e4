import { all, type Block } from './directive.ts';

/** One `listen` of a server. */
export interface Listener {
  /** The address and port, spelled in one way. Servers on different sockets share no requests. */
  readonly socket: string;
  readonly port: string;
  readonly isDefault: boolean;
  readonly isTls: boolean;
  readonly hasProxyProtocol: boolean;
  /** Whether only this machine can connect. */
  readonly isLocal: boolean;
}

export function listenersOf(server: Block): Listener[] {
  const written = all(server, 'listen').map(({ args }) => args);
  const hasSslOn = all(server, 'ssl').some(({ args }) => args[0] === 'on');
  return (written.length > 0 ? written : [['80']]).map(([address = '', ...options]) => {
    const [, host, port = '80'] = /^(.*?)(?:(?:^|:)(\d+))?$/s.exec(address) ?? [];
    const name = (host || '*').replace(/^0\.0\.0\.0$/, '*').replace(/^localhost$/, '127.0.0.1');
    return {
      socket: `${name}:${port}`,
      port,
      isDefault: options.some((option) => /^default(_server)?$/.test(option)),
      isTls: hasSslOn || options.includes('ssl') || options.includes('quic'),
      hasProxyProtocol: options.includes('proxy_protocol'),
      isLocal: /^(127\.|\[::1\]|unix:)/.test(name),
    };
  });
}
