const typed = (name, settings) => ({
  name,
  typed_config: { '@type': `type.googleapis.com/envoy.extensions.filters.${name}`, ...settings },
});
const at = (port) => ({ socket_address: { address: '127.0.0.1', port_value: port } });
const ALWAYS = { default_value: { numerator: 100 } };

/** A proxy with the local rate limit filter, at `count` an hour. */
export function envoyConfig(port, upstreamPort, count) {
  const limiter = typed('http.local_ratelimit.v3.LocalRateLimit', {
    stat_prefix: 'limit',
    token_bucket: { max_tokens: count, tokens_per_fill: count, fill_interval: '3600s' },
    filter_enabled: ALWAYS,
    filter_enforced: ALWAYS,
  });
  const routes = [{ match: { prefix: '/' }, route: { cluster: 'api' } }];
  const manager = typed('network.http_connection_manager.v3.HttpConnectionManager', {
    stat_prefix: 'gateway',
    generate_request_id: false,
    route_config: { virtual_hosts: [{ name: 'all', domains: ['*'], routes }] },
    http_filters: [limiter, typed('http.router.v3.Router', { dynamic_stats: false })],
  });
  const endpoints = [{ lb_endpoints: [{ endpoint: { address: at(upstreamPort) } }] }];
  return {
    static_resources: {
      listeners: [{ address: at(port), filter_chains: [{ filters: [manager] }] }],
      clusters: [{ name: 'api', load_assignment: { cluster_name: 'api', endpoints } }],
    },
  };
}
