const typed = (name, settings) => ({
  name,
  typed_config: { '@type': `type.googleapis.com/envoy.extensions.filters.${name}`, ...settings },
});
const at = (port) => ({ socket_address: { address: '127.0.0.1', port_value: port } });
const OPTIONS = 'envoy.extensions.upstreams.http.v3.HttpProtocolOptions';
const HTTP2 = {
  typed_extension_protocol_options: {
    [OPTIONS]: {
      '@type': `type.googleapis.com/${OPTIONS}`,
      explicit_http_config: { http2_protocol_options: {} },
    },
  },
};
const ALWAYS = { default_value: { numerator: 100 } };

/** The local rate limit filter, at `count` an hour. */
export const localLimit = (count) =>
  typed('http.local_ratelimit.v3.LocalRateLimit', {
    stat_prefix: 'limit',
    token_bucket: { max_tokens: count, tokens_per_fill: count, fill_interval: '3600s' },
    filter_enabled: ALWAYS,
    filter_enforced: ALWAYS,
  });

/** With its defaults, and the two intervals that it requires. */
export const adaptiveConcurrency = typed('http.adaptive_concurrency.v3.AdaptiveConcurrency', {
  gradient_controller_config: {
    concurrency_limit_params: { concurrency_update_interval: '0.1s' },
    min_rtt_calc_params: { interval: '60s' },
  },
});

/** A proxy with one filter before its router. */
export function envoyConfig(port, upstreamPort, limiter, usesHttp2 = false) {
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
      clusters: [
        {
          name: 'api',
          load_assignment: { cluster_name: 'api', endpoints },
          ...(usesHttp2 && HTTP2),
        },
      ],
    },
  };
}
