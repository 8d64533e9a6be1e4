# Some of the throttles in Mastodon's config/initializers/rack_attack.rb, with its numbers.
# The gateway has those by address. The application has those that need its user or its parsed form.
upstream: ${APP_URL:-http://127.0.0.1:3000}
store: ${REDIS_URL:-redis://127.0.0.1:6379}

limits:
  logins-by-address:
    rate: 25/5min
    algorithm: fixed-window
    match: { method: POST, path: /auth/sign_in }
  resets-by-address:
    rate: 25/5min
    algorithm: fixed-window
    match: { method: POST, path: /auth/password }

  api:
    at: app
    rate: 1500/5min
    algorithm: fixed-window
    by: consumer
    match: { path: /api/* }
  media:
    at: app
    rate: 30/30min
    algorithm: fixed-window
    by: consumer
    match: { method: POST, path: [/api/v1/media, /api/v2/media] }
  logins-by-email:
    at: app
    rate: 25/h
    algorithm: fixed-window
    by: body:user.email
    match: { method: POST, path: /auth/sign_in }
  resets-by-email:
    at: app
    rate: 5/30min
    algorithm: fixed-window
    by: body:user.email
    match: { method: POST, path: /auth/password }
