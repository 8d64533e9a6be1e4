// What the importer knows of nginx's directives. One that is on none of these lists may keep
// requests out, so the requests that pass through it are refused.

import type { Directive } from './directive.ts';

/** A test for whole names, which are regular expressions with space between them. */
function oneOf(names: string): (name: string) => boolean {
  const pattern = new RegExp(`^(${names.trim().split(/\s+/).join('|')})$`);
  return (name) => pattern.test(name);
}

/** Other files of this folder carry these over, or report them. */
const isInterpreted = oneOf(`
  http server location upstream listen server_name map geo
  limit_(req|conn)(_zone|_status|_dry_run|_log_level)? (proxy_)?limit_rate
  set_real_ip_from real_ip_(header|recursive)
  if set break return rewrite try_files error_page mirror merge_slashes client_max_body_size
  allow deny satisfy limit_except internal auth_(basic|request|jwt) ssl_verify_client
  (proxy|fastcgi|uwsgi|scgi|grpc|memcached)_pass proxy_set_header proxy_read_timeout proxy_ssl_\\w+
  ip_hash hash sticky stream mail
`);

const PROCESS = `
  user pid daemon master_process env load_module pcre_jit thread_pool timer_resolution lock_file
  working_directory worker_\\w+ events use multi_accept accept_mutex(_delay)? debug_(connection|points)
`;
const LOGS = `
  (access|error|rewrite)_log log_(format|not_found|subrequest) open_log_file_cache
  uninitialized_variable_warn
`;
const CONNECTIONS = `
  sendfile(_max_chunk)? tcp_no(push|delay) aio(_write)? directio(_alignment)? read_ahead
  keepalive(_disable|_requests|_time|_timeout)? lingering_(close|time|timeout)
  reset_timedout_connection send_(timeout|lowat) output_buffers postpone_output
  client_(body|header)_(timeout|buffer_size) client_body_(temp_path|in_file_only|in_single_buffer)
  large_client_header_buffers (connection|request)_pool_size resolver(_timeout)?
  (server_names|types|variables|map|proxy_headers)_hash_(max|bucket)_size
  http[23](_\\w+)? quic_\\w+ underscores_in_headers ignore_invalid_headers
  zone least_conn random
`;
const TLS = `
  ssl ssl_certificate(_key)? ssl_(protocols|ciphers|prefer_server_ciphers|dhparam|ecdh_curve)
  ssl_session_\\w+ ssl_stapling\\w* ssl_(trusted|client)_certificate
  ssl_(buffer_size|early_data|password_file|verify_depth|crl|conf_command|engine)
`;
const RESPONSES = `
  add_(header|trailer) more_(set|clear)_headers expires etag if_modified_since server_tokens
  gzip(_\\w+)? gunzip(_buffers)? brotli(_\\w+)? zstd(_\\w+)? sub_filter(_\\w+)?
  charset(_map|_types)? (source|override)_charset default_type types chunked_transfer_encoding
  (absolute|port_in|server_name_in)_redirect msie_(padding|refresh) max_ranges recursive_error_pages
`;
// A location that has only these is reported, as one that nginx answers itself.
const OWN_CONTENT = `
  root alias index autoindex(_\\w+)? open_file_cache(_\\w+)? disable_symlinks stub_status empty_gif
  (fastcgi|uwsgi|scgi|grpc|memcached)_\\w+
`;
const PROXYING = `
  proxy_(http_version|redirect|buffering|buffers|buffer_size|busy_buffers_size|request_buffering)
  proxy_(connect|send)_timeout proxy_next_upstream(_tries|_timeout)? proxy_socket_keepalive
  proxy_cache(_\\w+)? proxy_no_cache proxy_temp_(path|file_write_size) proxy_max_temp_file_size
  proxy_(hide|pass)_header proxy_ignore_(headers|client_abort) proxy_intercept_errors
  proxy_cookie_(domain|path|flags) proxy_force_ranges
`;
// These only define variables or code, or adjust a directive that is judged by itself.
const DEFINITIONS = `
  split_clients valid_referers geoip_(country|city|org) secure_link(_md5|_secret)?
  auth_basic_user_file auth_request_set auth_jwt_key_(file|request) auth_delay
  limit_rate_after mirror_request_body modsecurity_rules(_file)?
  lua_(package_c?path|shared_dict|code_cache) js_(import|path|set|var)
`;

/** These have no bearing on which requests are limited, let in, or sent to which upstream. */
const isHarmless = oneOf(
  [PROCESS, LOGS, CONNECTIONS, TLS, RESPONSES, OWN_CONTENT, PROXYING, DEFINITIONS].join(' '),
);

const restatesDefault = ({ name, args: [value] }: Directive): boolean =>
  /^proxy_pass_request_(body|headers)$/.test(name) && value === 'on';

export const isKnown = (directive: Directive): boolean =>
  isInterpreted(directive.name) || isHarmless(directive.name) || restatesDefault(directive);
