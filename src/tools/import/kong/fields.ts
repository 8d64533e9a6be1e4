// The fields that the importer knows. Any other is reported.

import { abridged } from '../findings.ts';
import type { Consumer } from './declared.ts';
import type { Entity } from './entity.ts';

const words = (text: string): string[] => text.split(/\s+/).filter(Boolean);

const ON_ANY_ENTITY = words('id tags created_at updated_at ws_id _comment _ignore');
const CREDENTIALS_OF_CLOSED_ROUTES = `basicauth_credentials hmacauth_credentials oauth2_credentials
  oauth2_tokens mtls_auth_credentials`;
const LIMITER = 'header_name path sync_rate hide_client_headers error_code error_message redis';

/** `read` are carried over, or reported by what reads them. `inert` have no bearing on limits, routes or access. */
const fields = (read: string, inert = ''): ReadonlySet<string> =>
  new Set([...words(read), ...words(inert), ...ON_ANY_ENTITY]);

/** Every field that the importer knows, of each kind of entity and of each imported plugin's `config`. */
const KNOWN = {
  file: fields(
    `_format_version _info _plugin_configs services routes upstreams targets plugins consumers
     consumer_groups consumer_group_consumers keyauth_credentials jwt_secrets acls certificates snis
     ca_certificates`,
    `_transform _workspace _konnect vaults keys key_sets licenses
     rbac_roles parameters workspaces partials ${CREDENTIALS_OF_CLOSED_ROUTES}`,
  ),
  _info: fields('defaults', 'select_tags default_lookup_tags'),
  defaults: fields('route service upstream target'),
  service: fields(
    `name url protocol host port path enabled read_timeout routes plugins tls_verify
     tls_verify_depth tls_sans client_certificate ca_certificates`,
    'retries connect_timeout write_timeout',
  ),
  route: fields(
    `name service protocols methods hosts paths headers snis expression priority regex_priority
     strip_path preserve_host path_handling plugins`,
    'https_redirect_status_code request_buffering response_buffering',
  ),
  upstream: fields(
    'name targets host_header hash_on algorithm client_certificate',
    `slots healthchecks use_srv_name hash_fallback hash_on_header hash_fallback_header hash_on_cookie
     hash_on_cookie_path hash_on_query_arg hash_fallback_query_arg hash_on_uri_capture
     hash_fallback_uri_capture sticky_sessions_cookie sticky_sessions_cookie_path`,
  ),
  target: fields('target weight upstream failover'),
  consumer: fields(
    'username custom_id groups plugins keyauth_credentials jwt_secrets acls',
    `username_lower type ${CREDENTIALS_OF_CLOSED_ROUTES}`,
  ),
  consumer_group: fields('name consumers plugins'),
  keyauth_credential: fields('key consumer ttl'),
  jwt_secret: fields('key consumer algorithm secret rsa_public_key'),
  acl_group: fields('group consumer'),
  plugin: fields(
    `name instance_name enabled protocols config _config service route consumer consumer_group
     ordering`,
    'run_on',
  ),

  'rate-limiting': fields(
    `${LIMITER} second minute hour day month year limit_by policy fault_tolerant redis_host
     redis_port redis_database redis_password redis_ssl`,
    'redis_username redis_timeout redis_ssl_verify redis_server_name',
  ),
  'rate-limiting-advanced': fields(
    `${LIMITER} limit window_size window_type identifier compound_identifier strategy namespace
     disable_penalty throttling enforce_consumer_groups consumer_groups`,
    'dictionary_name lock_dictionary_name retry_after_jitter_max',
  ),
  'key-auth': fields(
    'key_names key_in_header key_in_query key_in_body hide_credentials anonymous run_on_preflight',
    'realm',
  ),
  jwt: fields(
    `key_claim_name header_names cookie_names uri_param_names claims_to_verify secret_is_base64
     maximum_expiration anonymous run_on_preflight`,
    'realm',
  ),
  acl: fields(
    'allow deny whitelist blacklist include_consumer_groups',
    'hide_groups_header always_use_authenticated_groups',
  ),
  'ip-restriction': fields('allow deny whitelist blacklist status message'),
  'request-termination': fields('status_code message body trigger echo', 'content_type'),
  cors: fields(
    'origins credentials methods headers exposed_headers preflight_continue private_network',
    'max_age allow_origin_absent',
  ),
};

export type Kind = keyof typeof KNOWN;

export const unknownFields = (entity: Entity, kind: Kind): string[] =>
  entity.keys().filter((key) => !KNOWN[kind].has(key));

/** Names the fields that the importer does not know, if there are any. It never repeats a value. */
export function unknownFieldsProblem(entity: Entity, kind: Kind): string | undefined {
  const unknown = unknownFields(entity, kind);
  if (unknown.length === 0) return undefined;
  return `${abridged(unknown)} ${unknown.length > 1 ? 'are' : 'is'} not imported from this ${kind.replace(/\B_/, ' ')}`;
}

/** Something unknown on a credential or its consumer may have kept it from signing in. */
export function credentialProblem(
  credential: Entity,
  kind: Kind,
  consumer: Consumer,
): string | undefined {
  return (
    unknownFieldsProblem(credential, kind) ??
    unknownFieldsProblem(consumer.entity, 'consumer') ??
    consumer.aclGroups.map((group) => unknownFieldsProblem(group, 'acl_group')).find(Boolean)
  );
}
